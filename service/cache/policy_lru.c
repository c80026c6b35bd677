// Least recently used goes first.
#include <stdatomic.h>

#include "service/cache/order.h"

static void added(struct order *order, slot_id id, uint64_t hash)
{
    (void)hash;
    order_push(order, 0, id);
}

static void used(struct order *order, slot_id id)
{
    // A slot queued in this very tick is among the newest already. Leaving it there spares a hot
    // key most of the writes that other cores would have to fetch.
    if (order->tick &&
        table_slot(order->table, id)->queued_at ==
            (atomic_load_explicit(order->tick, memory_order_relaxed) & SLOT_TICK_MASK))
        return;
    order_requeue(order, 0, id);
}

static const struct queue *next_queue(const struct order *order)
{
    return &order->queues[0];
}

static slot_id choose(struct order *order)
{
    return order->queues[0].oldest;
}

const struct policy policy_lru = {added, used, next_queue, choose, .bytes_per_entry = 0};
