#include "service/cache/heap.h"

// A third of the depth of a binary heap, and the children's cache misses overlap.
#define CHILDREN 8
#define DEADLINE_MAX (((uint64_t)1 << ENTRY_DEADLINE_BITS) - 1)

static entry_id id_at(const struct heap *heap, uint32_t position)
{
    return *array_at(&heap->ids, position);
}

static void place(struct heap *heap, uint32_t position, entry_id id)
{
    *array_at(&heap->ids, position) = id;
    entry_at(heap->slabs, id)->heap_position = position;
}

static uint64_t deadline_at(const struct heap *heap, uint32_t position)
{
    return entry_at(heap->slabs, id_at(heap, position))->deadline;
}

static uint32_t earliest_child(const struct heap *heap, uint32_t first)
{
    // Position and deadline in one number, so that choosing needs no branch to be guessed.
    uint64_t earliest = UINT64_MAX;
    for (uint32_t i = 0; i < MIN(CHILDREN, heap->count - first); i++)
        earliest = MIN(earliest, deadline_at(heap, first + i) * CHILDREN + i);
    return first + (uint32_t)(earliest % CHILDREN);
}

// These two move a hole towards where `deadline` belongs, and return where it ends up.

static uint32_t sift_up(struct heap *heap, uint32_t hole, uint64_t deadline)
{
    while (hole > 0 && deadline_at(heap, (hole - 1) / CHILDREN) > deadline) {
        uint32_t parent = (hole - 1) / CHILDREN;
        place(heap, hole, id_at(heap, parent));
        hole = parent;
    }
    return hole;
}

static uint32_t sift_down(struct heap *heap, uint32_t hole, uint64_t deadline)
{
    while (hole * CHILDREN + 1 < heap->count) {
        uint32_t child = earliest_child(heap, hole * CHILDREN + 1);
        if (deadline_at(heap, child) >= deadline)
            break;
        place(heap, hole, id_at(heap, child));
        hole = child;
    }
    return hole;
}

// The deadline that was at the position tells the direction. So renewing a leaf, which seven in
// eight entries are, reads nothing but the entry itself.
void heap_set_deadline(struct heap *heap, entry_id id, uint64_t deadline)
{
    struct entry *entry = entry_at(heap->slabs, id);
    uint64_t before = entry->deadline;
    entry->deadline = deadline = MIN(deadline, DEADLINE_MAX);
    if (before == deadline)
        return;
    uint32_t start = before ? (uint32_t)entry->heap_position : heap->count++;
    bool stays = before && deadline;
    if (!deadline) {
        if (start == --heap->count)
            return;
        id = id_at(heap, heap->count); // the last one fills the gap
        deadline = entry_at(heap->slabs, id)->deadline;
    }
    uint32_t end = before && deadline >= before ? sift_down(heap, start, deadline)
                                                : sift_up(heap, start, deadline);
    if (!stays || end != start)
        place(heap, end, id);
}

void heap_replace(struct heap *heap, entry_id id)
{
    const struct entry *entry = entry_at(heap->slabs, id);
    if (entry->deadline)
        *array_at(&heap->ids, entry->heap_position) = id;
}
