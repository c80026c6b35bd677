// Slots, found by key and by deadline.
//
// The hash index uses linear hashing: an insert splits one bucket and a removal merges at most
// two, so there is never a rehash to wait for. The slots stay dense: a removal moves the last one
// into the gap. A slot thus only ever moves down, which is what lets a walk from the top miss none.
#pragma once

#include "service/base/macros.h"
#include "service/cache/heap.h"

// Drawn at start, so that clients cannot choose keys that collide.
struct hash_secret {
    unsigned char bytes[192];
};

// All zeroes, with `secret` set, is an empty table.
struct table {
    struct paged slots, buckets;
    uint32_t count, bucket_count;
    uint32_t expected; // it has this many buckets from its first slot on
    struct heap heap;
    const struct hash_secret *secret;
};

uint64_t table_hash(const struct hash_secret *secret, struct text key);
slot_id table_find(const struct table *table, struct text key, uint64_t hash);
// Starts to fetch what a look-up needs after `depth` steps. False once that is the entry, or
// nothing.
bool table_prefetch(const struct table *table, uint64_t hash, unsigned depth);

// Gets the memory for one more slot, one more deadline, or both, so that adding them cannot fail.
bool table_reserve(struct table *table, bool slot, bool deadline);
// Frees unused pages, keeping `slack` bytes of each array so that it does not flap at a boundary.
void table_trim(struct table *table, size_t slack);
// The key is not there yet. The new slot has no deadline and is in no queue.
slot_id table_insert(struct table *table, struct entry *entry, uint64_t hash);
// True when another slot now has the number `id`. The entry is left to the caller.
bool table_remove(struct table *table, slot_id id);
// Sets `expected`, and gives up the buckets that neither it nor the slots call for.
void table_expect(struct table *table, uint32_t count);

static inline struct slot *table_slot(const struct table *table, slot_id id)
{
    return slot_at(&table->slots, id);
}

static inline uint64_t table_hash_of(const struct table *table, slot_id id)
{
    return table_hash(table->secret, entry_key(slot_entry(table_slot(table, id))));
}

static inline void table_set_deadline(struct table *table, slot_id id, uint64_t deadline)
{
    heap_set_deadline(&table->heap, &table->slots, id, deadline);
}

static inline uint64_t table_earliest_deadline(const struct table *table)
{
    slot_id first = heap_first(&table->heap);
    return first ? table_slot(table, first)->deadline : UINT64_MAX;
}

static inline size_t table_memory(const struct table *table)
{
    return paged_memory(&table->slots) + paged_memory(&table->buckets) +
           paged_memory(&table->heap.ids);
}
