// Removing what has lapsed, and evicting. Both choose a shard from what the shards publish, then
// check again under its lock.
#include <stdatomic.h>

#include "service/base/clock.h"
#include "service/cache/shard.h"

static unsigned shard_due_first(const struct cache *cache, uint64_t *deadline)
{
    unsigned first = 0;
    *deadline = CLOCK_NEVER;
    for (unsigned i = 0; i < cache->shard_count; i++) {
        uint64_t earliest = cache->earliest_deadline[i];
        if (earliest < *deadline) {
            *deadline = earliest;
            first = i;
        }
    }
    return first;
}

static bool expire_batch(struct cache *cache, uint64_t until, unsigned most, size_t *expired)
{
    uint64_t deadline;
    unsigned shard = shard_due_first(cache, &deadline);
    if (deadline > until)
        return false;

    struct hold hold;
    hold_begin(&hold, cache, shard);
    struct table *entries = &hold.shard->entries, *leases = &hold.shard->leases;
    while (hold.removed_count < most && table_earliest_deadline(entries) <= until) {
        shard_remove(&hold, heap_first(&entries->heap), CACHE_EXPIRED);
        ++*expired;
    }
    while (hold.removed_count < most && table_earliest_deadline(leases) <= until)
        lease_remove(&hold, heap_first(&leases->heap));
    hold_end(&hold);
    return true;
}

bool cache_expire(struct cache *cache, uint64_t until, size_t *expired)
{
    return expire_batch(cache, until, REMOVALS_PER_HOLD, expired);
}

uint64_t cache_watch_deadline(struct cache *cache)
{
    // From here on every writer signals, so none can slip in between the scan and the store.
    uint64_t watched = CLOCK_NEVER;
    cache->watched_deadline = watched;
    uint64_t deadline;
    shard_due_first(cache, &deadline);
    while (deadline < watched &&
           !atomic_compare_exchange_weak(&cache->watched_deadline, &watched, deadline))
        continue;
    return deadline;
}

// Ticks wrap, so an entry left alone for millions of them gets a random age. Nearly all such ages
// are still far older than any entry in use.
static bool find_oldest_shard(const struct cache *cache, uint64_t passed_over, unsigned *oldest)
{
    // Ahead of the tick, so that a shard which publishes during the scan does not look ancient.
    uint32_t future = cache->tick + 1024;
    uint32_t greatest_age = 0;
    for (unsigned i = 0; i < cache->shard_count; i++) {
        uint32_t tick = cache->victim_tick[i];
        uint32_t age = ((future - tick) & SLOT_TICK_MASK) + 1;
        if (tick != NO_VICTIM && age > greatest_age && !(passed_over >> i & 1)) {
            greatest_age = age;
            *oldest = i;
        }
    }
    return greatest_age != 0;
}

// CACHE_NOT_FOUND when the shard holds nothing but the key to spare.
static enum cache_status evict_from(struct hold *hold, struct text spared, bool *evicted)
{
    struct shard *shard = hold->shard;
    hold->changed = true;
    if (shard->entries.count == 0)
        return CACHE_NOT_FOUND;
    slot_id id = hold->cache->policy->choose(&shard->order);
    if (!id)
        return CACHE_OK;
    const struct slot *slot = table_slot(&shard->entries, id);
    if (text_equals(entry_key(slot_entry(slot)), spared)) {
        hold->cache->policy->used(&shard->order, id);
        order_requeue(&shard->order, slot->queue, id);
        return shard->entries.count > 1 ? CACHE_OK : CACHE_NOT_FOUND;
    }
    *evicted =
        shard_remove(hold, id, slot_has_lapsed(slot, hold->now) ? CACHE_EXPIRED : CACHE_EVICTED);
    return *evicted ? CACHE_OK : CACHE_NOT_RECORDED;
}

enum cache_status reclaim_one(struct cache *cache, const struct cache_change *change)
{
    size_t expired = 0;
    while (!(change && change->replayed) && expire_batch(cache, clock_now_ms(), 1, &expired))
        if (expired)
            return CACHE_OK;

    uint64_t passed_over = 0;
    unsigned shard = 0;
    while (find_oldest_shard(cache, passed_over, &shard)) {
        struct hold hold;
        bool evicted = false;
        hold_begin(&hold, cache, shard);
        enum cache_status status =
            evict_from(&hold, change ? change->key : (struct text){0}, &evicted);
        hold_end(&hold);
        if (evicted || status == CACHE_NOT_RECORDED)
            return status;
        if (status == CACHE_NOT_FOUND)
            passed_over |= (uint64_t)1 << shard;
    }
    return CACHE_NOT_FOUND;
}

enum cache_status cache_evict(struct cache *cache)
{
    return reclaim_one(cache, NULL);
}
