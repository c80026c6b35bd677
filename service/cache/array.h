// An array of entry numbers that grows and shrinks without copying: each extent is twice the size
// of the one before.
#pragma once

#include "service/cache/entry.h"

#define ARRAY_FIRST_BITS 10
#define ARRAY_CELLS_MAX ((size_t)1 << ENTRY_HEAP_BITS)

// All zeroes is an empty array.
struct array {
    size_t capacity;
    struct extent parts[ENTRY_HEAP_BITS - ARRAY_FIRST_BITS + 1];
};

// New cells are not cleared. False without memory, or beyond ARRAY_CELLS_MAX.
bool array_grow(struct array *array, size_t cells);
// Gives back what is well beyond `cells`.
void array_trim(struct array *array, size_t cells);
void array_free(struct array *array);

static inline bool array_reserve(struct array *array, size_t cells)
{
    return cells <= array->capacity || array_grow(array, cells);
}

// The cells from a multiple of 1024 to the next lie side by side.
static inline entry_id *array_at(const struct array *array, size_t index)
{
    size_t shifted = index + ((size_t)1 << ARRAY_FIRST_BITS);
    unsigned top_bit = 63 - (unsigned)__builtin_clzll(shifted);
    return (entry_id *)array->parts[top_bit - ARRAY_FIRST_BITS].data +
           (shifted ^ (size_t)1 << top_bit);
}
