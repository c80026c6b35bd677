#include "service/cache/shard.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "service/base/check.h"
#include "service/base/clock.h"
#include "service/base/memory.h"

// With malloc's header and rounding.
#define SLIDING_COST (sizeof(struct sliding) + 2 * sizeof(size_t))
// Shards pass their traffic on in lumps, to keep off the shared counters.
#define TRAFFIC_LUMP (4 * KIB)

void hold_begin(struct hold *hold, struct cache *cache, unsigned shard)
{
    hold->cache = cache;
    hold->shard = &cache->shards[shard];
    hold->changed = false;
    hold->signals = 0;
    hold->ended_lease = 0;
    hold->removed_count = 0;
    pthread_mutex_lock(&hold->shard->lock);
    // Read under the lock, so that time never runs backwards for a key.
    hold->now_us = clock_now_us();
    hold->now = hold->now_us / 1000;
}

static size_t bytes_held(const struct shard *shard)
{
    return shard->entry_bytes + table_memory(&shard->entries);
}

static void settle(_Atomic size_t *total, size_t *charged, size_t actual)
{
    if (actual != *charged) {
        *total += actual - *charged; // wraps round to a subtraction when it shrank
        *charged = actual;
    }
}

static void pass_on_traffic(struct hold *hold, size_t *lump, _Atomic size_t *sum,
                            enum cache_signal signal)
{
    if (*lump < TRAFFIC_LUMP)
        return;
    if (atomic_fetch_add(sum, *lump) % MIB + *lump >= MIB)
        hold->signals |= 1U << signal;
    *lump = 0;
}

// Pairs with cache_watch_deadline: each side writes, then reads what the other writes, so at least
// one of them sees the new deadline.
static void publish_deadline(struct hold *hold, _Atomic uint64_t *published)
{
    uint64_t entry = table_earliest_deadline(&hold->shard->entries);
    uint64_t lease = table_earliest_deadline(&hold->shard->leases);
    uint64_t earliest = MIN(entry, lease);
    if (earliest == *published)
        return;
    *published = earliest;
    uint64_t watched = hold->cache->watched_deadline;
    while (earliest < watched) {
        if (atomic_compare_exchange_weak(&hold->cache->watched_deadline, &watched, earliest)) {
            hold->signals |= 1U << CACHE_EARLIER_DEADLINE;
            break;
        }
    }
}

static void publish_victim(struct hold *hold, _Atomic uint32_t *published)
{
    struct shard *shard = hold->shard;
    uint32_t tick = NO_VICTIM;
    if (shard->entries.count) {
        slot_id victim = hold->cache->policy->next_queue(&shard->order)->oldest;
        tick = table_slot(&shard->entries, victim)->queued_at;
    }
    if (tick != *published)
        atomic_store_explicit(published, tick, memory_order_release);
}

static void publish(struct hold *hold)
{
    struct cache *cache = hold->cache;
    struct shard *shard = hold->shard;
    settle(&cache->size, &shard->charged_size, shard->entries.count);
    settle(&cache->bytes, &shard->charged_bytes, bytes_held(shard));
    settle(&cache->lease_bytes, &shard->charged_lease_bytes, shard->lease_entry_bytes);
    pass_on_traffic(hold, &shard->stored_bytes, &cache->stored_bytes, CACHE_GREW);
    pass_on_traffic(hold, &shard->removed_bytes, &cache->removed_bytes, CACHE_SHRANK);
    publish_deadline(hold, &cache->earliest_deadline[shard - cache->shards]);
    publish_victim(hold, &cache->victim_tick[shard - cache->shards]);
}

// An entry that still has readers is counted as pinned until the last of them lets go.
static void let_go(struct cache *cache, struct entry *entry)
{
    if (entry->references == 1) {
        free(entry);
        return;
    }
    cache->pinned_bytes += memory_block_bytes(entry);
    entry->references |= ENTRY_REMOVED;
    cache_release(cache, entry);
}

static void tell(const struct handler handlers[HANDLERS_MAX], uint64_t detail)
{
    for (size_t i = 0; i < HANDLERS_MAX && handlers[i].handle; i++)
        handlers[i].handle(handlers[i].context, detail);
}

void hold_end(struct hold *hold)
{
    struct cache *cache = hold->cache;
    if (hold->changed)
        publish(hold);
    pthread_mutex_unlock(&hold->shard->lock);

    for (unsigned i = 0; i < hold->removed_count; i++)
        let_go(cache, hold->removed[i]);
    for (unsigned signal = 0; hold->signals >> signal; signal++)
        if (hold->signals >> signal & 1)
            tell(cache->handlers[signal], hold->ended_lease);
}

static bool reserve(_Atomic size_t *total, size_t *charged, size_t wanted, size_t limit)
{
    if (wanted <= *charged)
        return true;
    size_t before = *total;
    do {
        if (before + wanted - *charged > limit)
            return false;
    } while (!atomic_compare_exchange_weak(total, &before, before + wanted - *charged));
    *charged = wanted;
    return true;
}

bool shard_charge(struct hold *hold, size_t entries, ptrdiff_t bytes)
{
    struct cache *cache = hold->cache;
    struct shard *shard = hold->shard;
    size_t size_limit = cache->size_limit;
    bool size_fits =
        reserve(&cache->size, &shard->charged_size, shard->entries.count + entries, size_limit);
    if (entries && cache->size >= size_limit)
        hold->signals |= 1U << CACHE_ENTRIES_FULL;
    if (!size_fits)
        return false;
    if (reserve(&cache->bytes, &shard->charged_bytes, bytes_held(shard) + (size_t)bytes,
                cache->ceiling))
        return true;
    hold->signals |= 1U << CACHE_MEMORY_FULL;
    return false;
}

bool shard_commit(struct hold *hold, const struct cache_record *record)
{
    return !hold->cache->commit || hold->cache->commit(hold->cache->commit_context, record);
}

// A stamp is the time, made to rise, above a salt drawn at start. When the date is set back the
// time follows it and the salt changes, so the stamps stay both truthful and new.
uint64_t shard_new_stamp(struct shard *shard)
{
    uint64_t salt_mask = (1U << STAMP_SALT_BITS) - 1;
    uint64_t salt = shard->last_stamp & salt_mask;
    uint64_t next_us = (shard->last_stamp >> STAMP_SALT_BITS) + 1;
    uint64_t now_us = clock_wall_us();
    if (now_us + 1000000 < next_us)
        salt = (salt + 1) & salt_mask;
    else
        now_us = MAX(now_us, next_us);
    return shard->last_stamp = now_us << STAMP_SALT_BITS | salt;
}

size_t shard_cost(const struct cache *cache, const struct entry *entry, bool sliding)
{
    return memory_block_bytes(entry) + (sliding ? SLIDING_COST : 0) +
           cache->policy->bytes_per_entry;
}

slot_id shard_find_live(struct hold *hold, struct text key, uint64_t hash)
{
    slot_id id = table_find(&hold->shard->entries, key, hash);
    if (id && slot_has_lapsed(table_slot(&hold->shard->entries, id), hold->now)) {
        shard_remove(hold, id, CACHE_EXPIRED);
        return 0;
    }
    return id;
}

struct cache_expiry shard_expiry(const struct slot *slot)
{
    if (!slot->is_sliding)
        return (struct cache_expiry){slot->deadline, slot->deadline, 0};
    return (struct cache_expiry){slot->deadline, slot->sliding->ttl_deadline,
                                 slot->sliding->idle_ms};
}

struct cache_expiry shard_expiry_from_now(const struct hold *hold, uint64_t ttl_deadline,
                                          uint64_t idle_ms)
{
    uint64_t idle_deadline = hold_start_time(hold) + idle_ms;
    bool idle_is_first = idle_ms && (!ttl_deadline || idle_deadline < ttl_deadline);
    return (struct cache_expiry){idle_is_first ? idle_deadline : ttl_deadline, ttl_deadline,
                                 idle_ms};
}

struct cache_item shard_item(const struct hold *hold, const struct slot *slot)
{
    struct cache_item item = {.stamp = slot_entry(slot)->stamp};
    uint64_t deadline = slot->deadline;
    if (deadline > hold->now)
        item.ttl_ms = MAX(deadline - hold_start_time(hold), 1);
    return item;
}

void shard_drop(struct hold *hold, struct entry *entry)
{
    CHECK(hold->removed_count < REMOVALS_PER_HOLD);
    hold->removed[hold->removed_count++] = entry;
    hold->changed = true;
}

bool shard_remove(struct hold *hold, slot_id id, enum cache_cause cause)
{
    struct cache *cache = hold->cache;
    struct shard *shard = hold->shard;
    struct slot *slot = table_slot(&shard->entries, id);
    struct entry *entry = slot_entry(slot);
    struct cache_record record = {.kind = CACHE_RECORD_REMOVE, .entry = entry, .cause = cause};
    enum cache_phase phase = cache->phase;
    bool is_put_off = phase == CACHE_STOPPING && cause == CACHE_EXPIRED;
    bool is_news = phase != CACHE_REPLAYING && !is_put_off;
    if (!is_put_off && !shard_commit(hold, &record) && cause != CACHE_EXPIRED)
        return false;

    struct cache_removal removal = {
        entry, cause, cause == CACHE_EXPIRED ? (uint64_t)slot->deadline : hold->now, hold->now_us};
    struct sliding *sliding = slot->is_sliding ? slot->sliding : NULL;
    size_t cost = shard_cost(cache, entry, sliding);
    order_remove(&shard->order, id);
    if (table_remove(&shard->entries, id))
        order_renumber(&shard->order, id);
    free(sliding);
    if (shard->entries.count == 0) {
        free(shard->order.policy_state);
        shard->order.policy_state = NULL;
    }

    shard->entry_bytes -= cost;
    shard->removed_bytes += cost;
    shard->removals[cause] += is_news || cause == CACHE_EVICTED;
    for (size_t i = 0; is_news && i < LISTENERS_MAX && cache->listeners[i].hear; i++)
        cache->listeners[i].hear(cache->listeners[i].context, &removal);
    shard_drop(hold, entry);
    return true;
}
