// A min-heap of the slots that have a deadline. Each slot knows its position, so a change or a
// removal costs O(log n) and leaves no stale timer behind.
#pragma once

#include "service/cache/slot.h"

struct heap {
    struct paged ids;
    uint32_t count;
};

// Adds, moves or (with 0) removes the slot. To add one, `ids` must have room.
void heap_set_deadline(struct heap *heap, const struct paged *slots, slot_id id, uint64_t deadline);
// The slot that is now at `id` used to have another number.
void heap_renumber(struct heap *heap, const struct paged *slots, slot_id id);

static inline slot_id heap_first(const struct heap *heap)
{
    return heap->count ? *slot_id_at(&heap->ids, 0) : 0;
}
