#include "service/monitor/resident.h"

#include "service/base/clock.h"
#include "service/base/macros.h"
#include "service/base/memory.h"

// The promise is 115% of the limit plus 16 MiB. These lie under it, far enough apart that pages
// are not returned too often, and with room for what is written between two looks.
struct line {
    unsigned percent, mebibytes;
};

static const struct line calm = {105, 8};    // where shrinking stops
static const struct line high = {108, 10};   // the monitor starts shrinking
static const struct line urgent = {112, 12}; // writers wait for it

#define SETTLE_MS 250
#define WORTH_RETURNING (2 * MIB)

// RSS, less what is allowed beside the cache.
static ptrdiff_t measure(const struct resident_monitor *resident)
{
    size_t bytes = resident->is_measurable ? memory_resident_bytes() : 0;
    return (ptrdiff_t)(bytes - resident->allowance(resident->context));
}

// How far a measure is over the line; negative when under it.
static ptrdiff_t excess(const struct resident_monitor *resident, ptrdiff_t bytes, struct line line)
{
    return bytes - (ptrdiff_t)(resident->max_memory / 100 * line.percent + line.mebibytes * MIB);
}

static size_t in_use(const struct resident_monitor *resident)
{
    return cache_usage(resident->cache).bytes + resident->allowance(resident->context);
}

// One round. False when RSS is calm, or evicting more would not be the cure.
static bool shrink(struct resident_monitor *resident)
{
    memory_return_free_pages();
    ptrdiff_t over = excess(resident, measure(resident), calm);
    size_t bytes = cache_usage(resident->cache).bytes, least = resident->max_memory / 8;
    if (over <= 0 || bytes <= least)
        return false;
    size_t cut = MAX((size_t)over, resident->max_memory / 32);
    size_t target = bytes - MIN(cut, bytes - least);
    // The largest value, a quarter of the limit, must still fit.
    cache_set_ceiling(resident->cache, MAX(target, resident->max_memory / 3));
    while (cache_usage(resident->cache).bytes > target)
        if (cache_evict(resident->cache) != CACHE_OK)
            return false;
    return target > least;
}

static void shrink_if_over(struct resident_monitor *resident, struct line line)
{
    pthread_mutex_lock(&resident->shrinking);
    if (excess(resident, measure(resident), line) > 0)
        while (shrink(resident))
            continue;
    pthread_mutex_unlock(&resident->shrinking);
}

static bool has_much_to_return(struct resident_monitor *resident)
{
    size_t now = in_use(resident), peak = resident->peak_in_use;
    if (now > peak)
        resident->peak_in_use = now;
    return now + MAX(peak / 4, WORTH_RETURNING) < peak;
}

static void return_pages_once_settled(struct resident_monitor *resident)
{
    uint64_t now = clock_now_ms();
    if (resident->look_again_at != CLOCK_NEVER && now < resident->look_again_at)
        return;
    size_t used = in_use(resident);
    bool is_falling = resident->look_again_at == CLOCK_NEVER || used + MIB < resident->last_in_use;
    resident->last_in_use = used;
    resident->look_again_at = CLOCK_NEVER;
    if (!has_much_to_return(resident))
        return;
    if (is_falling) {
        resident->look_again_at = now + SETTLE_MS;
    } else {
        resident->peak_in_use = used;
        memory_return_free_pages();
    }
}

static bool process(void *context, struct monitor_pass *pass)
{
    (void)pass;
    shrink_if_over(context, high);
    return_pages_once_settled(context);
    return false;
}

static uint64_t next_due(void *context)
{
    const struct resident_monitor *resident = context;
    return resident->look_again_at;
}

static void on_growth(void *context, uint64_t detail)
{
    (void)detail;
    struct resident_monitor *resident = context;
    // It starts after a replay, during which RSS includes the journal's mapped files.
    if (!monitor_is_running(resident->monitor))
        return;
    resident_monitor_note_release(resident);
    ptrdiff_t bytes = measure(resident), over = excess(resident, bytes, calm);
    struct cache_usage usage = cache_usage(resident->cache);
    if (over < 0) {
        if (usage.ceiling < resident->max_memory && usage.bytes - (size_t)over > usage.ceiling)
            cache_set_ceiling(resident->cache, usage.bytes - (size_t)over);
    } else if (excess(resident, bytes, urgent) > 0) {
        shrink_if_over(resident, urgent);
    } else if (excess(resident, bytes, high) > 0) {
        monitor_wake(resident->monitor);
    }
}

static void on_shrinkage(void *context, uint64_t detail)
{
    (void)detail;
    resident_monitor_note_release(context);
}

void resident_monitor_note_release(struct resident_monitor *resident)
{
    if (has_much_to_return(resident))
        monitor_wake(resident->monitor);
}

bool resident_monitor_init(struct resident_monitor *resident, struct cache *cache,
                           size_t max_memory, resident_allowance *allowance, void *context)
{
    static const struct monitor_type type = {"resident", process, next_due, NULL};
    *resident = (struct resident_monitor){
        .cache = cache,
        .max_memory = max_memory,
        .allowance = allowance,
        .context = context,
        .is_measurable = memory_resident_is_ours(),
        .shrinking = PTHREAD_MUTEX_INITIALIZER,
        .look_again_at = CLOCK_NEVER,
    };
    resident->monitor = monitor_create(&type, resident);
    if (!resident->monitor)
        return false;
    cache_on(cache, CACHE_GREW, on_growth, resident);
    cache_on(cache, CACHE_SHRANK, on_shrinkage, resident);
    return true;
}
