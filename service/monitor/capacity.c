#include "service/monitor/capacity.h"

#include "service/base/units.h"

#define EVICTIONS_PER_STEP 64

// limit - floor(limit * factor), in two parts so that it cannot overflow.
static size_t less_headroom(size_t limit, uint64_t clear_factor)
{
    return limit - limit / FRACTION_ONE * clear_factor -
           limit % FRACTION_ONE * clear_factor / FRACTION_ONE;
}

// Writers that find the cache full evict too, so the quota alone could take it too low.
static struct cache_goal goal_for(struct capacity_monitor *capacity, struct monitor_pass *pass)
{
    struct cache_usage usage = cache_usage(capacity->monitor.cache);
    if (!pass->quota && usage.size >= capacity->limits.size)
        pass->quota = pass->evicted + usage.size - capacity->goal.size;
    if (usage.bytes <= capacity->goal.bytes)
        capacity->memory_full = false;
    return (struct cache_goal){pass->evicted < pass->quota ? capacity->goal.size : SIZE_MAX,
                               capacity->memory_full ? capacity->goal.bytes : SIZE_MAX};
}

static bool process(struct monitor *monitor, struct monitor_pass *pass)
{
    struct capacity_monitor *capacity = CONTAINER_OF(monitor, struct capacity_monitor, monitor);
    for (int i = 0; i < EVICTIONS_PER_STEP; i++) {
        enum cache_status status = cache_evict(monitor->cache, goal_for(capacity, pass));
        if (status != CACHE_OK)
            return false;
        pass->evicted++;
    }
    return true;
}

static void set_running(struct monitor *monitor, bool running)
{
    cache_enforce_max_entries(monitor->cache, running);
}

static void on_entries_full(void *context)
{
    const struct capacity_monitor *capacity = context;
    if (capacity->goal.size < capacity->limits.size)
        background_wake(capacity->monitor.thread);
}

static void on_memory_full(void *context)
{
    struct capacity_monitor *capacity = context;
    if (capacity->goal.bytes == capacity->limits.bytes)
        return;
    capacity->memory_full = true;
    if (monitor_is_running(&capacity->monitor))
        background_wake(capacity->monitor.thread);
}

bool capacity_monitor_init(struct capacity_monitor *capacity, struct cache *cache,
                           const struct cache_options *limits, uint64_t clear_factor)
{
    static const struct monitor_type type = {"capacity", process, NULL, set_running};
    size_t entries = limits->max_entries;
    *capacity = (struct capacity_monitor){
        .limits = {entries ?: SIZE_MAX, limits->max_memory},
        .goal = {entries ? less_headroom(entries, clear_factor) : SIZE_MAX,
                 less_headroom(limits->max_memory, clear_factor)},
    };
    if (!monitor_init(&capacity->monitor, &type, cache))
        return false;
    cache_on(cache, CACHE_ENTRIES_FULL, on_entries_full, capacity);
    cache_on(cache, CACHE_MEMORY_FULL, on_memory_full, capacity);
    return true;
}
