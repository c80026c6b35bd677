#include "service/monitor/capacity.h"

#include "service/base/units.h"

#define EVICTIONS_PER_STEP 64

// floor(limit * factor), in two parts so that it cannot overflow.
static size_t headroom(const struct capacity_monitor *capacity, size_t limit)
{
    return limit / FRACTION_ONE * capacity->clear_factor +
           limit % FRACTION_ONE * capacity->clear_factor / FRACTION_ONE;
}

// `goal` is how many evictions the entry limit asked for when the pass began. Writers that find
// the cache full evict too, so the size is checked as well.
static bool has_work(struct capacity_monitor *capacity, struct monitor_pass *pass)
{
    struct cache_usage usage = cache_usage(capacity->cache);
    size_t maximum = capacity->max_entries;
    size_t target_size = maximum - headroom(capacity, maximum);
    if (!pass->goal && maximum && usage.size >= maximum)
        pass->goal = pass->evicted + usage.size - target_size;
    if (pass->evicted < pass->goal && usage.size > target_size)
        return true;

    if (usage.bytes <= usage.ceiling - headroom(capacity, usage.ceiling))
        capacity->memory_full = false;
    return capacity->memory_full;
}

static bool process(void *context, struct monitor_pass *pass)
{
    struct capacity_monitor *capacity = context;
    for (int i = 0; i < EVICTIONS_PER_STEP; i++) {
        if (!has_work(capacity, pass) || cache_evict(capacity->cache) != CACHE_OK)
            return false;
        pass->evicted++;
    }
    return true;
}

static void set_running(void *context, bool running)
{
    struct capacity_monitor *capacity = context;
    cache_enforce_max_entries(capacity->cache, running);
}

static void on_entries_full(void *context, uint64_t detail)
{
    (void)detail;
    struct capacity_monitor *capacity = context;
    if (headroom(capacity, capacity->max_entries))
        monitor_wake(capacity->monitor);
}

static void on_memory_full(void *context, uint64_t detail)
{
    (void)detail;
    struct capacity_monitor *capacity = context;
    if (capacity->clear_factor) {
        capacity->memory_full = true;
        if (monitor_is_running(capacity->monitor))
            monitor_wake(capacity->monitor);
    }
}

bool capacity_monitor_init(struct capacity_monitor *capacity, struct cache *cache,
                           size_t max_entries, uint64_t clear_factor)
{
    static const struct monitor_type type = {"capacity", process, NULL, set_running};
    *capacity = (struct capacity_monitor){
        .cache = cache, .max_entries = max_entries, .clear_factor = clear_factor};
    capacity->monitor = monitor_create(&type, capacity);
    if (!capacity->monitor)
        return false;
    cache_on(cache, CACHE_ENTRIES_FULL, on_entries_full, capacity);
    cache_on(cache, CACHE_MEMORY_FULL, on_memory_full, capacity);
    return true;
}
