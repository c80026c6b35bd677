// A shard's lock, and what is put off until it is let go.
#include <sched.h>
#include <stdatomic.h>

#include "service/base/check.h"
#include "service/base/clock.h"
#include "service/cache/shard.h"

// A bucket, a heap cell, and what the table keeps in hand.
#define INDEX_COST (2 * sizeof(entry_id))
// Longer than a sleeping thread takes to wake.
#define POLITE_WAIT_US 100

void hold_begin(struct hold *hold, struct cache *cache, unsigned shard_number, uint64_t now_us)
{
    struct shard *shard = &cache->shards[shard_number];
    hold->cache = cache;
    hold->shard = shard;
    hold->waiter = NULL;
    hold->changed = false;
    hold->wall_us = hold->freed_size = hold->freed_bytes = 0;
    hold->signals = hold->dropped_count = 0;
    if (pthread_mutex_trylock(&shard->lock) != 0) {
        shard->contenders++;
        pthread_mutex_lock(&shard->lock);
        shard->contenders--;
    }
    while (shard->is_paused) { // for some microseconds
        pthread_mutex_unlock(&shard->lock);
        sched_yield();
        pthread_mutex_lock(&shard->lock);
    }
    hold->phase = cache->phase;
    hold->now_us = shard->now_us = MAX(shard->now_us, now_us);
    hold->now = hold->now_us / 1000;
}

void hold_begin_politely(struct hold *hold, struct cache *cache, unsigned shard)
{
    uint64_t now_us = clock_now_us(), until_us = now_us + POLITE_WAIT_US;
    // The count bounds it on a test's clock, which stands still.
    for (int i = 0; i < 200 && now_us < until_us && cache->shards[shard].contenders; i++) {
        sched_yield();
        now_us = clock_now_us();
    }
    hold_begin(hold, cache, shard, now_us);
}

// Pairs with cache_watch_deadline: each side writes, then reads what the other writes, so at least
// one of them sees the new deadline.
static void publish_deadline(struct hold *hold, _Atomic uint64_t *published)
{
    uint64_t earliest = CLOCK_NEVER;
    for (enum heap_kind kind = 0; kind < HEAPS; kind++)
        earliest = MIN(earliest, heap_earliest(&hold->shard->heaps[kind]));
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
    const struct order *order = &hold->shard->order;
    uint32_t tick = NO_VICTIM;
    if (order_length(order))
        tick = hold_entry(hold, hold->cache->policy->next_fifo(order)->oldest)->queued_at;
    if (tick != *published)
        atomic_store_explicit(published, tick, memory_order_release);
}

// The totals come first: whoever sees another victim must also see the room that the last one left.
static void publish(struct hold *hold)
{
    struct cache *cache = hold->cache;
    size_t shard = (size_t)(hold->shard - cache->shards);
    if (hold->freed_size)
        cache->size -= hold->freed_size;
    if (hold->freed_bytes)
        cache->bytes -= hold->freed_bytes;
    publish_deadline(hold, &cache->earliest_deadline[shard]);
    if (shard != JOBS_SHARD)
        publish_victim(hold, &cache->victim_tick[shard]);
}

static void free_entry(struct cache *cache, entry_id id)
{
    struct large *large = entry_large(entry_at(&cache->slabs, id));
    if (large)
        extent_put(&large->extent);
    slabs_free(&cache->slabs, id);
}

// An entry that still has readers is counted as removed until the last of them lets go.
static void let_go(struct cache *cache, entry_id id)
{
    struct entry *entry = entry_at(&cache->slabs, id);
    if (entry->holders == 1) {
        free_entry(cache, id);
        return;
    }
    cache->removed_bytes += cost_of_entry(cache, id);
    entry->holders |= OWNER_REMOVED << ENTRY_OWNER_SHIFT;
    cache_release(cache, id);
}

void cache_release(struct cache *cache, uint32_t reference)
{
    if (reference && atomic_fetch_sub(&entry_at(&cache->slabs, reference)->holders, 1) ==
                         (OWNER_REMOVED << ENTRY_OWNER_SHIFT | 1)) {
        cache->removed_bytes -= cost_of_entry(cache, reference);
        free_entry(cache, reference);
    }
}

void cache_retain(struct cache *cache, uint32_t reference)
{
    entry_at(&cache->slabs, reference)->holders++;
}

bool cache_is_removed(const struct cache *cache, uint32_t reference)
{
    return reference && entry_owner(entry_at(&cache->slabs, reference)) == OWNER_REMOVED;
}

void cache_signal(struct cache *cache, enum cache_signal signal)
{
    if (cache->handlers[signal].handle)
        cache->handlers[signal].handle(cache->handlers[signal].context);
}

void hold_end(struct hold *hold)
{
    if (hold->changed)
        publish(hold);
    pthread_mutex_unlock(&hold->shard->lock);

    for (unsigned i = 0; i < hold->dropped_count; i++)
        let_go(hold->cache, hold->dropped[i]);
    for (unsigned signal = 0; hold->signals >> signal; signal++)
        if (hold->signals >> signal & 1)
            cache_signal(hold->cache, signal);
}

uint64_t hold_wall_us(struct hold *hold)
{
    return hold->wall_us ?: (hold->wall_us = clock_wall_us());
}

// A stamp is the time, made to rise, above a salt that no other shard has. When the date is set
// back the time follows it and the salt changes, so the stamps stay both truthful and new.
uint64_t hold_new_stamp(struct hold *hold)
{
    struct shard *shard = hold->shard;
    uint64_t salt_mask = (1U << STAMP_SALT_BITS) - 1;
    uint64_t salt = shard->last_stamp & salt_mask;
    uint64_t next_us = (shard->last_stamp >> STAMP_SALT_BITS) + 1;
    uint64_t now_us = hold_wall_us(hold);
    if (now_us + 1000000 < next_us)
        salt = (salt + SHARDS_MAX) & salt_mask;
    else
        now_us = MAX(now_us, next_us);
    return shard->last_stamp = now_us << STAMP_SALT_BITS | salt;
}

enum cache_status would_store(struct cache *cache, const struct item *item, struct waiter *waiter)
{
    const struct recorder *recorder = &cache->recorder;
    return recorder->would_store ? recorder->would_store(recorder->context, item, waiter)
                                 : CACHE_OK;
}

enum cache_status hold_record(struct hold *hold, const struct record *record)
{
    const struct recorder *recorder = &hold->cache->recorder;
    if (!recorder->record)
        return CACHE_OK;
    return recorder->record(recorder->context, record,
                            record->need == NEED_OPTIONAL ? NULL : hold->waiter);
}

void hold_describe(const struct hold *hold, entry_id id, struct item *item)
{
    const struct entry *entry = hold_entry(hold, id);
    entry_describe(entry, item);
    if (item->settings.deadline > hold->now)
        item->settings.ttl_ms = MAX(item->settings.deadline - hold_start_time(hold), 1);
    const struct timer *timer = entry_timer(entry);
    if (timer)
        memcpy(item->settings.queue, hold->cache->queues.by_number[timer->queue_number]->name,
               sizeof item->settings.queue);
}

void hold_hand_over(const struct hold *hold, entry_id id, struct item *item)
{
    hold_describe(hold, id, item);
    cache_retain(hold->cache, item->reference = id);
}

// Others may change the count meanwhile, but never the owner.
void hold_set_owner(const struct hold *hold, entry_id id, unsigned owner)
{
    struct entry *entry = hold_entry(hold, id);
    entry->holders ^= (entry_owner(entry) ^ owner) << ENTRY_OWNER_SHIFT;
}

void hold_drop(struct hold *hold, entry_id id)
{
    CHECK(hold->dropped_count < COUNT_OF(hold->dropped));
    hold_set_owner(hold, id, OWNER_NONE);
    hold->dropped[hold->dropped_count++] = id;
    hold->changed = true;
}

static size_t cost_of(const struct cache *cache, unsigned size_class, size_t extent_size)
{
    return cache->slabs.classes[size_class].block_cost + extent_size + INDEX_COST +
           cache->policy->bytes_per_entry;
}

size_t cost_of_plan(const struct cache *cache, struct plan plan)
{
    return cost_of(cache, slabs_class_for(plan.block_size), plan.extent_size);
}

size_t cost_of_entry(const struct cache *cache, entry_id id)
{
    const struct large *large = entry_large(entry_at(&cache->slabs, id));
    return cost_of(cache, slabs_class_of(&cache->slabs, id), large ? large->extent.size : 0);
}
