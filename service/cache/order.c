#include "service/cache/order.h"

#include <stdatomic.h>

// The order between shards is known to about 1/256 of a queue's length.
#define TICKS_PER_TURNOVER 256

static uint32_t take_tick(struct order *order)
{
    uint32_t tick = atomic_load_explicit(order->tick, memory_order_relaxed);
    if (tick != order->seen_tick) {
        order->seen_tick = tick;
        order->queued_in_tick = 0;
    }
    if (++order->queued_in_tick > order_length(order) / TICKS_PER_TURNOVER)
        atomic_fetch_add_explicit(order->tick, 1, memory_order_relaxed);
    return tick;
}

// Makes `older` and `newer` neighbours; 0 for either is that end of the queue.
static void join(struct order *order, struct fifo *fifo, entry_id older, entry_id newer)
{
    *(older ? &order_entry(order, older)->newer : &fifo->oldest) = newer;
    *(newer ? &order_entry(order, newer)->older : &fifo->newest) = older;
}

void order_push(struct order *order, unsigned fifo, entry_id id)
{
    struct entry *entry = order_entry(order, id);
    struct fifo *target = &order->fifos[fifo];
    target->length++;
    entry->fifo = fifo;
    entry->queued_at = order->tick ? take_tick(order) & ENTRY_TICK_MASK : 0;
    join(order, target, target->newest, id);
    join(order, target, id, 0);
}

void order_remove(struct order *order, entry_id id)
{
    const struct entry *entry = order_entry(order, id);
    struct fifo *fifo = &order->fifos[entry->fifo];
    join(order, fifo, entry->older, entry->newer);
    fifo->length--;
}

void order_replace(struct order *order, entry_id id)
{
    const struct entry *entry = order_entry(order, id);
    struct fifo *fifo = &order->fifos[entry->fifo];
    join(order, fifo, entry->older, id);
    join(order, fifo, id, entry->newer);
}
