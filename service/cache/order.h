// A shard's eviction order: queues of slots, and the policy that moves slots through them.
//
// Limits are global, so an eviction must pick a shard. Each slot notes the tick at which it was
// queued, and the shard whose next victim is oldest loses it. The tick is shared by all shards and
// advances whenever one of them has requeued a small part of its slots.
#pragma once

#include "service/cache/table.h"

struct queue {
    slot_id newest, oldest;
    uint32_t length;
};

struct order {
    struct queue queues[2];
    uint32_t seen_tick, queued_in_tick;
    _Atomic uint32_t *tick; // NULL in a cache of one shard, whose order is exact
    struct table *table;
    void *policy_state; // from malloc, or NULL
};

struct policy {
    void (*added)(struct order *order, slot_id id, uint64_t hash);
    void (*used)(struct order *order, slot_id id);
    // The queue that the next victim will come from. The order is not empty.
    const struct queue *(*next_queue)(const struct order *order);
    // Names the slot to evict, or does a bounded amount of reordering and returns 0.
    slot_id (*choose)(struct order *order);
    // The most that policy_state takes for each entry.
    size_t bytes_per_entry;
};

extern const struct policy policy_lru, policy_s3fifo;

// Makes a slot that is in no queue the newest of one.
void order_push(struct order *order, unsigned queue, slot_id id);
void order_remove(struct order *order, slot_id id);
// The slot that is now at `id` used to have another number.
void order_renumber(struct order *order, slot_id id);

static inline void order_requeue(struct order *order, unsigned queue, slot_id id)
{
    order_remove(order, id);
    order_push(order, queue, id);
}
