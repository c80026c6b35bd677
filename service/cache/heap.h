// A min-heap of entries by deadline. Each entry knows its position, so a change or a removal costs
// O(log n) and leaves no stale timer behind.
#pragma once

#include "service/cache/array.h"
#include "service/cache/slabs.h"

struct heap {
    const struct slabs *slabs;
    uint32_t count;
    struct array ids; // its user reserves and trims it
};

// Adds, moves or (with 0) removes the entry. An entry is in a heap just when it has a deadline.
void heap_set_deadline(struct heap *heap, entry_id id, uint64_t deadline);
// `id` is a copy of an entry that is in the heap, and takes its place.
void heap_replace(struct heap *heap, entry_id id);

static inline entry_id heap_first(const struct heap *heap)
{
    return heap->count ? *array_at(&heap->ids, 0) : 0;
}

static inline uint64_t heap_earliest(const struct heap *heap)
{
    return heap->count ? entry_at(heap->slabs, heap_first(heap))->deadline : UINT64_MAX;
}
