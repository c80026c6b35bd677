// A shard's eviction order: queues of the entries that are not pinned, and the policy that moves
// entries through them.
//
// Limits are global, so an eviction must pick a shard. Each entry notes the tick at which it was
// queued, and the shard whose next victim is oldest loses it. The tick is shared by all shards and
// advances whenever one of them has requeued a small part of its entries.
#pragma once

#include "service/cache/table.h"

struct fifo {
    entry_id newest, oldest;
    uint32_t length;
};

struct order {
    struct fifo fifos[2];
    uint32_t seen_tick, queued_in_tick;
    _Atomic uint32_t *tick; // NULL in a cache of one shard, whose order is exact
    const struct table *table;
    struct extent policy_state;
};

struct policy {
    void (*added)(struct order *order, entry_id id, uint64_t hash);
    void (*used)(struct order *order, entry_id id);
    // The queue that the next victim will come from. The order is not empty.
    const struct fifo *(*next_fifo)(const struct order *order);
    // Names the entry to evict, or does a bounded amount of reordering and returns 0.
    entry_id (*choose)(struct order *order);
    // The most that policy_state takes for each entry.
    size_t bytes_per_entry;
};

extern const struct policy policy_lru, policy_s3fifo;

// Makes an entry that is in no queue the newest of one.
void order_push(struct order *order, unsigned fifo, entry_id id);
void order_remove(struct order *order, entry_id id);
// `id` is a copy of an entry that is in a queue, and takes its place.
void order_replace(struct order *order, entry_id id);

static inline void order_requeue(struct order *order, unsigned fifo, entry_id id)
{
    order_remove(order, id);
    order_push(order, fifo, id);
}

static inline struct entry *order_entry(const struct order *order, entry_id id)
{
    return entry_at(order->table->slabs, id);
}

static inline uint32_t order_length(const struct order *order)
{
    return order->fifos[0].length + order->fifos[1].length;
}
