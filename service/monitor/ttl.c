#include "service/monitor/ttl.h"

#include "service/base/clock.h"

static bool process(void *context, struct monitor_pass *pass)
{
    struct ttl_monitor *ttl = context;
    // A pass ends at what was due when it began, however fast more falls due.
    if (!pass->goal)
        pass->goal = clock_now_ms();
    return cache_expire(ttl->cache, pass->goal, &pass->evicted);
}

static uint64_t next_due(void *context)
{
    struct ttl_monitor *ttl = context;
    return cache_watch_deadline(ttl->cache);
}

static void wake(void *monitor, uint64_t detail)
{
    (void)detail;
    monitor_wake(monitor);
}

static void record_lag(void *context, const struct cache_removal *removal)
{
    struct ttl_monitor *ttl = context;
    // A deadline that passed while the service was down says nothing about the reaper.
    if (removal->cause == CACHE_EXPIRED && removal->at >= ttl->created_at)
        histogram_record(&ttl->lag, removal->now_us - removal->at * 1000);
}

bool ttl_monitor_init(struct ttl_monitor *ttl, struct cache *cache)
{
    static const struct monitor_type type = {"ttl", process, next_due, NULL};
    *ttl = (struct ttl_monitor){.cache = cache, .created_at = clock_now_ms()};
    ttl->monitor = monitor_create(&type, ttl);
    if (!ttl->monitor)
        return false;
    cache_on(cache, CACHE_EARLIER_DEADLINE, wake, ttl->monitor);
    cache_add_listener(cache, record_lag, ttl);
    return true;
}
