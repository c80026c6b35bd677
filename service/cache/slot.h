// What the cache knows about a key beside its entry. The shard's lock covers all of it.
//
// Slots lie side by side and name each other by number, which costs half of what pointers do.
// That is what fits a hash chain, an eviction queue and a heap position into 32 bytes.
#pragma once

#include "service/cache/entry.h"
#include "service/cache/paged.h"

// Counts from 1; 0 is no slot.
typedef uint32_t slot_id;

#define SLOT_ID_BITS 26
#define SLOT_ID_MAX ((1U << SLOT_ID_BITS) - 1)
#define SLOT_TICK_BITS 22
#define SLOT_TICK_MASK ((1U << SLOT_TICK_BITS) - 1)
#define SLOT_DEADLINE_BITS 42 // 139 years of milliseconds
#define SLOT_DEADLINE_MAX (((uint64_t)1 << SLOT_DEADLINE_BITS) - 1)

// The few entries with `idle` keep this between the slot and the entry.
struct sliding {
    struct entry *entry;
    uint64_t ttl_deadline, idle_ms;
    uint64_t recorded_at; // when the commit hook last heard of a use
};

struct slot {
    union {
        struct entry *entry;
        struct sliding *sliding; // if is_sliding
    };
    slot_id newer, older; // in an eviction queue

    uint64_t deadline : SLOT_DEADLINE_BITS;
    uint64_t queued_at : SLOT_TICK_BITS; // compares the queues of different shards

    uint64_t next_in_bucket : SLOT_ID_BITS;
    uint64_t heap_position : SLOT_ID_BITS; // if there is a deadline
    uint64_t hash_tag : 8;                 // spares a look at most other keys of the bucket
    uint64_t is_sliding : 1;
    uint64_t queue : 1;
    uint64_t frequency : 2; // for S3-FIFO; on a lease, 1 when a caller waits for it
};

_Static_assert(sizeof(struct slot) == 32, "a slot is paid for once per entry");

static inline struct slot *slot_at(const struct paged *slots, slot_id id)
{
    return paged_at(slots, (size_t)(id - 1) * sizeof(struct slot));
}

static inline struct entry *slot_entry(const struct slot *slot)
{
    return slot->is_sliding ? slot->sliding->entry : slot->entry;
}

static inline bool slot_has_lapsed(const struct slot *slot, uint64_t now)
{
    return slot->deadline && slot->deadline <= now;
}

// For arrays of slot numbers.
static inline slot_id *slot_id_at(const struct paged *ids, size_t index)
{
    return paged_at(ids, index * sizeof(slot_id));
}
