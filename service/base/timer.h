// Timers for one thread, in order of their time. Setting one takes no memory, so it cannot fail.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// It starts with `fire` set and the rest zero.
struct timer {
    void (*fire)(struct timer *timer);
    uint64_t due; // on the steady clock, in milliseconds
    bool is_set;
    struct timer *child, *next;
    struct timer *previous; // its sibling, or the parent of a first child
};

// All zeroes is no timers.
struct timers {
    struct timer *earliest;
};

// Moves it if it was set already. CLOCK_NEVER cancels it.
void timer_set(struct timers *timers, struct timer *timer, uint64_t due);
// It need not be set.
void timer_cancel(struct timers *timers, struct timer *timer);
// Or CLOCK_NEVER.
uint64_t timers_next_due(const struct timers *timers);
// Fires those that are due, each once it is no longer set. One may set itself for after `now`.
void timers_fire(struct timers *timers, uint64_t now);
