// What the clients of the timer soak were told, for timers.c to judge at the end.
#pragma once

#include <stdbool.h>

#include "tests/support/support.h"

#define SETTERS 2
#define WORKERS 3
#define LEASE_MS 300

// Times are Unix milliseconds. A request that a crash cut off may or may not have happened.
struct timer_story {
    enum {
        TIMER_UNUSED,
        TIMER_SET,
        TIMER_CANCELLED,
        TIMER_IN_DOUBT,
    } fate;
    bool was_postponed;
    long long earliest, latest; // its deadline, which differ if a postponement is in doubt
    _Atomic int acknowledged_attempt;
};

struct delivery {
    int timer, attempt;
    unsigned long long id;
    long long deadline;
    double asked_at, received_at; // the claim was made between these
};

struct timer_soak {
    struct server address; // a Unix socket, which stays the same across restarts
    unsigned seed;
    _Atomic int allowance; // how many timers there should be by now
    _Atomic bool has_workers, is_calm, is_over;

    struct timer_story *stories;
    _Atomic int story_count, set_count;
    struct delivery *deliveries;
    int delivery_room;
    _Atomic int delivery_count, busy_setters, busy_workers, worker_deaths, odd_replies;
};

// Each is a thread's loop, which ends with the soak. Only workers go on once it `is_calm`.
void timers_set(struct timer_soak *soak, unsigned seed);
void timers_work(struct timer_soak *soak, unsigned seed);
void timers_fill_cache(struct timer_soak *soak, unsigned seed);
