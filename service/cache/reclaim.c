// Removing what has lapsed, and evicting. Both choose a shard from what the shards publish, then
// check again under its lock.
#include <stdatomic.h>

#include "service/base/clock.h"
#include "service/cache/shard.h"

// A write that adds less than this is served by a few evictions.
#define LARGE_GROWTH (16 * KIB)

static unsigned shard_due_first(const struct cache *cache, uint64_t *deadline)
{
    unsigned first = JOBS_SHARD;
    *deadline = cache->earliest_deadline[first];
    for (unsigned i = 0; i < cache->shard_count; i++) {
        uint64_t earliest = cache->earliest_deadline[i];
        if (earliest < *deadline) {
            *deadline = earliest;
            first = i;
        }
    }
    return first;
}

static enum heap_kind heap_due_first(const struct shard *shard)
{
    enum heap_kind first = 0;
    for (enum heap_kind kind = 1; kind < HEAPS; kind++)
        if (heap_earliest(&shard->heaps[kind]) < heap_earliest(&shard->heaps[first]))
            first = kind;
    return first;
}

static size_t expire_in(struct hold *hold, uint64_t until, unsigned most)
{
    size_t expired = 0;
    for (unsigned i = 0; i < most; i++) {
        enum heap_kind kind = heap_due_first(hold->shard);
        const struct heap *heap = &hold->shard->heaps[kind];
        if (heap_earliest(heap) > until)
            break;
        if (kind == HEAP_LEASES) {
            lease_remove(hold, heap_first(heap));
        } else {
            shard_remove(hold, heap_first(heap), CACHE_EXPIRED);
            expired++;
        }
    }
    return expired;
}

static bool expire_batch(struct cache *cache, uint64_t until, unsigned most, size_t *expired)
{
    uint64_t deadline;
    unsigned shard = shard_due_first(cache, &deadline);
    if (deadline > until)
        return false;
    struct hold hold;
    hold_begin_politely(&hold, cache, shard);
    if (shard == JOBS_SHARD)
        jobs_expire(&hold, until);
    else
        *expired += expire_in(&hold, until, most);
    size_t freed = hold.freed_bytes;
    hold_end(&hold);
    // Events take the room that was freed, so in a full cache its pages must go as fast.
    for (size_t packed = 0, step = 1; packed < freed && step && pack_is_urgent(cache);)
        packed += step = cache_pack(cache);
    return true;
}

bool cache_expire(struct cache *cache, uint64_t until, size_t *expired)
{
    return expire_batch(cache, until, REMOVALS_PER_STEP, expired);
}

// What seems to have lapsed during a replay makes way first, unless it is pinned.
static bool drop_one_lapsed(struct cache *cache, uint64_t now_us, struct text spared)
{
    bool has_dropped = false;
    for (unsigned i = 0; i < cache->shard_count && !has_dropped; i++) {
        if (cache->earliest_deadline[i] > now_us / 1000)
            continue;
        struct hold hold;
        hold_begin(&hold, cache, i, now_us);
        const struct heap *heap = &hold.shard->heaps[HEAP_EVICTABLE];
        has_dropped = heap_earliest(heap) <= hold.now &&
                      !text_equals(entry_key(hold_entry(&hold, heap_first(heap))), spared) &&
                      shard_remove(&hold, heap_first(heap), CACHE_EVICTED) == CACHE_OK;
        hold_end(&hold);
    }
    return has_dropped;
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
        uint32_t age = ((future - tick) & ENTRY_TICK_MASK) + 1;
        if (tick != NO_VICTIM && age > greatest_age && !(passed_over >> i & 1)) {
            greatest_age = age;
            *oldest = i;
        }
    }
    return greatest_age != 0;
}

static bool is_within(const struct cache *cache, struct cache_goal goal)
{
    return cache->size <= goal.size && cache->bytes <= goal.bytes;
}

// CACHE_AGAIN when it only reordered, and CACHE_NOT_FOUND when the shard has nothing to give but
// the key to spare.
static enum cache_status evict_from(struct hold *hold, struct text spared)
{
    struct order *order = &hold->shard->order;
    hold->changed = true;
    if (order_length(order) == 0)
        return CACHE_NOT_FOUND;
    entry_id id = hold->cache->policy->choose(order);
    if (!id)
        return CACHE_AGAIN;
    const struct entry *entry = hold_entry(hold, id);
    if (text_equals(entry_key(entry), spared)) {
        hold->cache->policy->used(order, id);
        order_requeue(order, entry->fifo, id);
        return order_length(order) > 1 ? CACHE_AGAIN : CACHE_NOT_FOUND;
    }
    bool has_lapsed = hold->phase != CACHE_REPLAYING && entry_has_lapsed(entry, hold->now);
    return shard_remove(hold, id, has_lapsed ? CACHE_EXPIRED : CACHE_EVICTED);
}

// As cache_evict, but CACHE_AGAIN when it has done other work, or finds the goal met after all.
static enum cache_status reclaim_one(struct cache *cache, struct cache_goal goal,
                                     struct text spared, struct waiter *waiter)
{
    size_t expired = 0;
    uint64_t now_us = clock_now_us();
    if (cache->phase == CACHE_REPLAYING ? drop_one_lapsed(cache, now_us, spared)
                                        : expire_batch(cache, now_us / 1000, 1, &expired))
        return expired ? CACHE_OK : CACHE_AGAIN;

    uint64_t passed_over = 0;
    for (unsigned shard = 0; find_oldest_shard(cache, passed_over, &shard);) {
        struct hold hold;
        hold_begin(&hold, cache, shard, now_us);
        hold.waiter = waiter;
        // Or threads that all found the cache full would each evict a large value.
        enum cache_status status = is_within(cache, goal) ? CACHE_AGAIN : evict_from(&hold, spared);
        hold_end(&hold);
        if (status != CACHE_NOT_FOUND)
            return status;
        passed_over |= (uint64_t)1 << shard;
    }
    return CACHE_NOT_FOUND;
}

enum cache_status cache_evict(struct cache *cache, struct cache_goal goal)
{
    enum cache_status status = CACHE_AGAIN;
    while (status == CACHE_AGAIN)
        status = is_within(cache, goal) ? CACHE_NOT_FOUND
                                        : reclaim_one(cache, goal, (struct text){0}, NULL);
    return status;
}

// A large write takes the room as it comes free. Left lying, it would go to small writes for as
// long as they kept coming.
bool claim_bytes(struct cache *cache, struct change *change, size_t growth)
{
    size_t bytes = cache->bytes;
    while (change->claimed_bytes < growth) {
        size_t limit = cache->bytes_limit, wanted = growth - change->claimed_bytes;
        size_t part = MIN(wanted, limit - MIN(bytes + cache->lent, limit));
        if (part == 0 || (part < wanted && growth < LARGE_GROWTH))
            return false;
        if (atomic_compare_exchange_weak(&cache->bytes, &bytes, bytes + part)) {
            change->claimed_bytes += part;
            bytes += part;
        }
    }
    return true;
}

static enum cache_status evict_for(struct cache *cache, struct change *change,
                                   struct shortage shortage, struct waiter *waiter)
{
    bool has_asked = false;
    for (int step = 0; step < REMOVALS_PER_STEP; step++) {
        struct cache_goal goal = {shortage.lacks_entry ? cache->size_limit - 1 : SIZE_MAX,
                                  SIZE_MAX};
        if (cache->size <= goal.size) {
            if (claim_bytes(cache, change, shortage.growth))
                return CACHE_OK;
            size_t limit = cache->bytes_limit;
            goal.bytes = limit - MIN(shortage.growth - change->claimed_bytes, limit);
            if (cache->lent) {
                cache_signal(cache, CACHE_ROOM_WANTED);
                continue;
            }
            cache_signal(cache, CACHE_MEMORY_FULL);
        }
        enum cache_status status = has_asked ? CACHE_OK : would_store(cache, &change->item, waiter);
        has_asked = true;
        if (status == CACHE_OK)
            status = reclaim_one(cache, goal, change->item.key, waiter);
        if (status == CACHE_NOT_FOUND) {
            // Other writes have claimed the rest. If each kept its part, none could finish.
            cache->bytes -= change->claimed_bytes;
            change->claimed_bytes = 0;
            break;
        }
        if (status != CACHE_OK && status != CACHE_AGAIN)
            return status;
    }
    return CACHE_AGAIN;
}

enum cache_status make_room(struct cache *cache, struct change *change, struct shortage shortage,
                            struct waiter *waiter)
{
    enum cache_status status = evict_for(cache, change, shortage, waiter);
    if (status == CACHE_OK && change->packed_bytes < shortage.cost && pack_is_urgent(cache))
        change->packed_bytes += cache_pack(cache) ?: shortage.cost;
    return status;
}
