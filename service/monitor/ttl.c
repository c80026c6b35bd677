#include "service/monitor/ttl.h"

#include "service/base/clock.h"

static bool process(struct monitor *monitor, struct monitor_pass *pass)
{
    // A pass ends at what was due when it began, however fast more falls due.
    if (!pass->due_by)
        pass->due_by = clock_now_ms();
    return cache_expire(monitor->cache, pass->due_by, &pass->evicted);
}

static uint64_t next_due(struct monitor *monitor)
{
    return cache_watch_deadline(monitor->cache);
}

static void set_running(struct monitor *monitor, bool running)
{
    struct ttl_monitor *ttl = CONTAINER_OF(monitor, struct ttl_monitor, monitor);
    if (running && ttl->first_started_at == CLOCK_NEVER)
        ttl->first_started_at = clock_now_ms();
}

static void wake(void *context)
{
    const struct ttl_monitor *ttl = context;
    background_wake(ttl->monitor.thread);
}

static void record_lag(void *context, const struct cache_removal *removal)
{
    struct ttl_monitor *ttl = context;
    // A deadline that passed while the service was down or loading says nothing about the reaper.
    if (removal->cause == CACHE_EXPIRED && removal->at >= ttl->first_started_at)
        histogram_record(&ttl->lag, removal->late_us);
}

bool ttl_monitor_init(struct ttl_monitor *ttl, struct cache *cache)
{
    static const struct monitor_type type = {"ttl", process, next_due, set_running};
    *ttl = (struct ttl_monitor){.first_started_at = CLOCK_NEVER};
    if (!monitor_init(&ttl->monitor, &type, cache))
        return false;
    cache_on(cache, CACHE_EARLIER_DEADLINE, wake, ttl);
    cache_add_listener(cache, record_lag, ttl);
    return true;
}
