// Least recently used goes first.
#include <stdatomic.h>

#include "service/cache/order.h"

static void added(struct order *order, entry_id id, uint64_t hash)
{
    (void)hash;
    order_push(order, 0, id);
}

static void used(struct order *order, entry_id id)
{
    // An entry queued in this very tick is among the newest already. Leaving it there spares a hot
    // key most of the writes that other cores would have to fetch.
    if (order->tick &&
        order_entry(order, id)->queued_at ==
            (atomic_load_explicit(order->tick, memory_order_relaxed) & ENTRY_TICK_MASK))
        return;
    order_requeue(order, 0, id);
}

static const struct fifo *next_fifo(const struct order *order)
{
    return &order->fifos[0];
}

static entry_id choose(struct order *order)
{
    return order->fifos[0].oldest;
}

const struct policy policy_lru = {added, used, next_fifo, choose, .bytes_per_entry = 0};
