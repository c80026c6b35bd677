// An array made of small pages: it grows and shrinks without copying, and its memory is cheap to
// count. An element's size must divide PAGED_PAGE.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define PAGED_PAGE ((size_t)4096)

// All zeroes is an empty array.
struct paged {
    char **pages;
    size_t page_count, directory_capacity;
};

// New bytes are not cleared.
bool paged_reserve(struct paged *array, size_t bytes);
// Frees the pages that `bytes` does not reach.
void paged_trim(struct paged *array, size_t bytes);

static inline void *paged_at(const struct paged *array, size_t offset)
{
    return array->pages[offset / PAGED_PAGE] + offset % PAGED_PAGE;
}

// The directory, which is at least a quarter full, is counted at its largest. So a page that is
// reserved and then trimmed leaves the count as it was.
static inline size_t paged_memory(const struct paged *array)
{
    size_t malloc_header = 2 * sizeof(size_t);
    return array->page_count * (PAGED_PAGE + malloc_header + 4 * sizeof *array->pages);
}
