#include "service/cache/heap.h"

#include "service/base/macros.h"

// A third of the depth of a binary heap, and the children's cache misses overlap.
#define CHILDREN 8

static void place(struct heap *heap, const struct paged *slots, uint32_t position, slot_id id)
{
    *slot_id_at(&heap->ids, position) = id;
    slot_at(slots, id)->heap_position = position;
}

static uint64_t deadline_at(const struct heap *heap, const struct paged *slots, uint32_t position)
{
    return slot_at(slots, *slot_id_at(&heap->ids, position))->deadline;
}

static uint32_t earliest_child(const struct heap *heap, const struct paged *slots, uint32_t first)
{
    uint32_t earliest = first;
    uint64_t earliest_deadline = deadline_at(heap, slots, first);
    for (uint32_t child = first + 1; child < MIN(first + CHILDREN, heap->count); child++) {
        uint64_t deadline = deadline_at(heap, slots, child);
        if (deadline < earliest_deadline) {
            earliest = child;
            earliest_deadline = deadline;
        }
    }
    return earliest;
}

// These two move a hole towards where `deadline` belongs, and return where it ends up.

static uint32_t sift_up(struct heap *heap, const struct paged *slots, uint32_t hole,
                        uint64_t deadline)
{
    while (hole > 0 && deadline_at(heap, slots, (hole - 1) / CHILDREN) > deadline) {
        uint32_t parent = (hole - 1) / CHILDREN;
        place(heap, slots, hole, *slot_id_at(&heap->ids, parent));
        hole = parent;
    }
    return hole;
}

static uint32_t sift_down(struct heap *heap, const struct paged *slots, uint32_t hole,
                          uint64_t deadline)
{
    while (hole * CHILDREN + 1 < heap->count) {
        uint32_t child = earliest_child(heap, slots, hole * CHILDREN + 1);
        if (deadline_at(heap, slots, child) >= deadline)
            break;
        place(heap, slots, hole, *slot_id_at(&heap->ids, child));
        hole = child;
    }
    return hole;
}

// The deadline that was at the position tells the direction. So renewing a leaf, which seven in
// eight slots are, reads nothing but the slot itself.
void heap_set_deadline(struct heap *heap, const struct paged *slots, slot_id id, uint64_t deadline)
{
    struct slot *slot = slot_at(slots, id);
    uint64_t before = slot->deadline;
    slot->deadline = deadline = MIN(deadline, SLOT_DEADLINE_MAX);
    if (before == deadline)
        return;
    uint32_t start = before ? (uint32_t)slot->heap_position : heap->count++;
    bool stays = before && deadline;
    if (!deadline) {
        if (start == --heap->count)
            return;
        id = *slot_id_at(&heap->ids, heap->count); // the last one fills the gap
        deadline = slot_at(slots, id)->deadline;
    }
    uint32_t end = before && deadline >= before ? sift_down(heap, slots, start, deadline)
                                                : sift_up(heap, slots, start, deadline);
    if (!stays || end != start)
        place(heap, slots, end, id);
}

void heap_renumber(struct heap *heap, const struct paged *slots, slot_id id)
{
    const struct slot *slot = slot_at(slots, id);
    if (slot->deadline)
        *slot_id_at(&heap->ids, slot->heap_position) = id;
}
