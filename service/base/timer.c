// A pairing heap: no timer is due before its parent. Setting one takes constant time, and removing
// one logarithmic time on average.
#include "service/base/timer.h"

#include <stddef.h>

#include "service/base/clock.h"

// Makes one heap of two, either of which may be empty.
static struct timer *meld(struct timer *one, struct timer *other)
{
    if (!one || !other)
        return one ? one : other;
    struct timer *parent = other->due < one->due ? other : one;
    struct timer *child = parent == one ? other : one;
    child->previous = parent;
    child->next = parent->child;
    if (child->next)
        child->next->previous = child;
    parent->child = child;
    return parent;
}

// Melding in pairs first is what keeps the heap shallow.
static struct timer *meld_siblings(struct timer *first)
{
    struct timer *pairs = NULL, *heap = NULL;
    while (first) {
        struct timer *second = first->next, *rest = second ? second->next : NULL;
        struct timer *pair = meld(first, second);
        pair->next = pairs;
        pairs = pair;
        first = rest;
    }
    while (pairs) {
        struct timer *rest = pairs->next;
        heap = meld(heap, pairs);
        pairs = rest;
    }
    return heap;
}

void timer_cancel(struct timers *timers, struct timer *timer)
{
    if (!timer->is_set)
        return;
    if (timer == timers->earliest) {
        timers->earliest = NULL;
    } else {
        struct timer *previous = timer->previous;
        *(previous->child == timer ? &previous->child : &previous->next) = timer->next;
        if (timer->next)
            timer->next->previous = previous;
    }
    timers->earliest = meld(timers->earliest, meld_siblings(timer->child));
    *timer = (struct timer){.fire = timer->fire};
}

void timer_set(struct timers *timers, struct timer *timer, uint64_t due)
{
    timer_cancel(timers, timer);
    if (due == CLOCK_NEVER)
        return;
    timer->due = due;
    timer->is_set = true;
    timers->earliest = meld(timers->earliest, timer);
}

uint64_t timers_next_due(const struct timers *timers)
{
    return timers->earliest ? timers->earliest->due : CLOCK_NEVER;
}

void timers_fire(struct timers *timers, uint64_t now)
{
    for (struct timer *timer; (timer = timers->earliest) && timer->due <= now;) {
        timer_cancel(timers, timer);
        timer->fire(timer);
    }
}
