// A lease is the right to fill or to refresh a key. The shard knows who holds it and until when,
// and wakes those who wait if it ends sooner. They keep their own timers.
#include "service/base/clock.h"
#include "service/cache/shard.h"

static struct waitlist *waiters_for(struct cache *cache, uint64_t hash)
{
    return &cache->lease_waiters[hash % LEASE_WAITLISTS];
}

void lease_remove(struct hold *hold, entry_id id)
{
    struct table *leases = &hold->shard->leases;
    struct heap *heap = &hold->shard->heaps[HEAP_LEASES];
    uint64_t hash = table_hash_of(leases, id);
    if (!entry_has_lapsed(hold_entry(hold, id), hold->now))
        waitlist_wake_all(waiters_for(hold->cache, hash));
    heap_set_deadline(heap, id, 0);
    array_trim(&heap->ids, heap->count);
    table_remove(leases, id, hash);
    table_trim(leases, leases->count);
    hold->cache->lease_bytes -= cost_of_entry(hold->cache, id);
    hold_drop(hold, id);
}

entry_id lease_find_live(struct hold *hold, struct text key, uint64_t hash)
{
    entry_id id = table_find(&hold->shard->leases, key, hash);
    if (id && entry_has_lapsed(hold_entry(hold, id), hold->now)) {
        lease_remove(hold, id);
        return 0;
    }
    return id;
}

static bool grant(struct hold *hold, struct lease *lease, uint64_t hash)
{
    struct table *leases = &hold->shard->leases;
    struct heap *heap = &hold->shard->heaps[HEAP_LEASES];
    struct item item = {.key = lease->key, .stamp = hold_new_stamp(hold)};
    struct plan plan = entry_plan(&item);
    entry_id id =
        table_reserve(leases, leases->count + 1) && array_reserve(&heap->ids, heap->count + 1)
            ? slabs_take(&hold->cache->slabs, slabs_class_for(plan.block_size))
            : 0;
    if (!id)
        return false;
    lease->token = item.stamp;
    lease->deadline = hold_start_time(hold) + lease->duration_ms;
    struct entry *entry = hold_entry(hold, id);
    entry_write(entry, plan, &item, (struct extent){0});
    entry->deadline = 0;
    entry->fifo = ENTRY_PINNED;
    table_insert(leases, id, hash);
    heap_set_deadline(heap, id, lease->deadline);
    hold_set_owner(hold, id, owner_for(hold, leases));
    hold->cache->lease_bytes += cost_of_plan(hold->cache, plan);
    hold->changed = true;
    return true;
}

static enum cache_status get_or_lease(struct hold *hold, struct lease *lease, uint64_t hash,
                                      struct waiter *waiter, struct item *item)
{
    entry_id id = shard_find_live(hold, lease->key, hash);
    entry_id held = lease_find_live(hold, lease->key, hash);
    if (id) {
        hold->shard->hits++;
        shard_use(hold, id);
        hold_hand_over(hold, id, item);
        if (lease->refreshes && lease->duration_ms && !held &&
            hold_wall_us(hold) >= (item->stamp >> STAMP_SALT_BITS) + lease->refresh_ms * 1000)
            grant(hold, lease, hash); // without memory, a later caller gets it
        return CACHE_OK;
    }
    if (held) {
        lease->deadline = hold_entry(hold, held)->deadline;
        waitlist_add(waiters_for(hold->cache, hash), waiter);
        return CACHE_LEASE_BUSY;
    }
    if (lease->duration_ms == 0)
        return CACHE_NOT_FOUND;
    if (!grant(hold, lease, hash))
        return CACHE_NO_MEMORY;
    hold->shard->misses++;
    return CACHE_LEASE_GRANTED;
}

enum cache_status cache_get_or_lease(struct cache *cache, struct lease *lease,
                                     struct waiter *waiter, struct item *item)
{
    item->stamp = item->reference = 0;
    lease->token = lease->deadline = 0;
    uint64_t hash = table_hash(&cache->secret, lease->key);
    struct hold hold;
    hold_begin(&hold, cache, shard_index(cache, hash), clock_now_us());
    enum cache_status status = get_or_lease(&hold, lease, hash, waiter, item);
    hold_end(&hold);
    return status;
}

enum cache_status cache_give_up_lease(struct cache *cache, struct text key, uint64_t token)
{
    uint64_t hash = table_hash(&cache->secret, key);
    struct hold hold;
    hold_begin(&hold, cache, shard_index(cache, hash), clock_now_us());
    entry_id id = lease_find_live(&hold, key, hash);
    bool is_holder = id && hold_entry(&hold, id)->stamp == token;
    if (is_holder)
        lease_remove(&hold, id);
    hold_end(&hold);
    return is_holder ? CACHE_OK : CACHE_LEASE_LOST;
}
