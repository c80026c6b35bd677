// The reaper: sleeps until the earliest deadline, then removes what is due.
#pragma once

#include "service/base/histogram.h"
#include "service/monitor/monitor.h"

struct ttl_monitor {
    struct monitor monitor; // the holder destroys it once the cache is quiet
    struct histogram lag;   // from deadline to removal, whichever thread did it
    _Atomic uint64_t first_started_at;
};

// Hooks it into the cache, stopped. False, with errno set, when it could not get a thread.
bool ttl_monitor_init(struct ttl_monitor *ttl, struct cache *cache);
