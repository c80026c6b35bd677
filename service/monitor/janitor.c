#include "service/monitor/janitor.h"

#include <sched.h>

#include "service/base/clock.h"

#define SETTLE_MS 250
#define LOOKS_MAX 8

static bool pack_some(struct janitor *janitor)
{
    struct cache_usage usage = cache_usage(janitor->cache);
    if (usage.hole_bytes < MIB + usage.bytes / 64 || !cache_pack(janitor->cache))
        return false;
    sched_yield(); // to a worker that shares this processor
    return true;
}

// Returns when to go on.
static uint64_t pack_once_settled(struct janitor *janitor, uint64_t now)
{
    janitor->is_packing = janitor->is_packing && pack_some(janitor);
    if (janitor->is_packing)
        return 0;
    if (!cache_watch_sparseness(janitor->cache)) {
        janitor->looks = 0;
        return CLOCK_NEVER;
    }
    if (janitor->looks && now < janitor->look_again_at)
        return janitor->look_again_at;
    size_t bytes = cache_usage(janitor->cache).bytes;
    bool is_emptying = !janitor->looks || bytes + MIB < janitor->last_bytes;
    janitor->is_packing = !is_emptying || janitor->looks == LOOKS_MAX;
    janitor->looks = janitor->is_packing ? 0 : janitor->looks + 1;
    janitor->last_bytes = bytes;
    janitor->look_again_at = now + SETTLE_MS;
    return janitor->is_packing ? 0 : janitor->look_again_at;
}

static uint64_t step(void *context)
{
    struct janitor *janitor = context;
    uint64_t now = clock_now_ms(), release_due = extents_release();
    uint64_t pack_due = pack_once_settled(janitor, now), due = MIN(release_due, pack_due);
    // The removals that leave an index too large also leave pages, and so bring the janitor.
    return due > now && cache_shrink_indexes(janitor->cache) ? 0 : due;
}

static void wake(void *context)
{
    const struct janitor *janitor = context;
    background_wake(janitor->thread);
}

bool janitor_start(struct janitor *janitor, struct cache *cache)
{
    *janitor = (struct janitor){.cache = cache};
    janitor->thread = background_create("janitor", step, janitor);
    if (!janitor->thread)
        return false;
    extents_configure(cache_extent_ceiling(cache), wake, janitor);
    cache_on(cache, CACHE_SPARSE, wake, janitor);
    background_start(janitor->thread);
    return true;
}

void janitor_destroy(struct janitor *janitor)
{
    if (!janitor->thread)
        return;
    background_stop(janitor->thread);
    extents_configure(SIZE_MAX, NULL, NULL);
    cache_on(janitor->cache, CACHE_SPARSE, NULL, NULL);
    background_destroy(janitor->thread);
    janitor->thread = NULL;
}
