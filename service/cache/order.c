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
    if (++order->queued_in_tick > order->table->count / TICKS_PER_TURNOVER)
        atomic_fetch_add_explicit(order->tick, 1, memory_order_relaxed);
    return tick;
}

// Makes `older` and `newer` neighbours; 0 for either is that end of the queue.
static void join(struct order *order, struct queue *queue, slot_id older, slot_id newer)
{
    *(older ? &table_slot(order->table, older)->newer : &queue->oldest) = newer;
    *(newer ? &table_slot(order->table, newer)->older : &queue->newest) = older;
}

void order_push(struct order *order, unsigned queue, slot_id id)
{
    struct slot *slot = table_slot(order->table, id);
    slot->queue = queue;
    slot->queued_at = order->tick ? take_tick(order) & SLOT_TICK_MASK : 0;
    struct queue *target = &order->queues[queue];
    join(order, target, target->newest, id);
    join(order, target, id, 0);
    target->length++;
}

void order_remove(struct order *order, slot_id id)
{
    const struct slot *slot = table_slot(order->table, id);
    struct queue *queue = &order->queues[slot->queue];
    join(order, queue, slot->older, slot->newer);
    queue->length--;
}

void order_renumber(struct order *order, slot_id id)
{
    const struct slot *slot = table_slot(order->table, id);
    struct queue *queue = &order->queues[slot->queue];
    join(order, queue, slot->older, id);
    join(order, queue, id, slot->newer);
}
