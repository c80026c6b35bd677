// Makes headroom once a limit is reached, so that writers seldom have to evict for themselves.
// The entry limit holds only while it runs.
#pragma once

#include "service/monitor/monitor.h"

struct capacity_monitor {
    struct monitor monitor; // the holder destroys it once the cache is quiet
    struct cache_goal limits, goal;
    _Atomic bool memory_full; // a write met the limit, and the headroom is not made yet
};

// Hooks it into the cache, stopped. `clear_factor` is in billionths, so that 100 x 0.29 is 29.
// False, with errno set, when it could not get a thread.
bool capacity_monitor_init(struct capacity_monitor *capacity, struct cache *cache,
                           const struct cache_options *limits, uint64_t clear_factor);
