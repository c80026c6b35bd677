// A cache as a whole: making it, its limits, its hooks and its counts.
#include <stdlib.h>

#include "service/base/check.h"
#include "service/base/clock.h"
#include "service/base/random.h"
#include "service/cache/shard.h"

// Up to this many entries the eviction order is exact, which takes a single shard.
#define EXACT_ORDER_MAX_ENTRIES 10000
// Threads meet with the square of their number. More shards than they need would only push each
// other out of the processor's cache.
#define SHARDS_PER_PAIR 8
// A shard's first pages should stay a small part of the limit.
#define BYTES_PER_SHARD_MIN MIB
// More than rounding to size classes and pages can add to what release 0.1 counted.
#define REPLAY_HEADROOM_PARTS 16

const char *const cache_policy_names[] = {"lru", "s3fifo", NULL};
static const struct policy *const policies[] = {&policy_lru, &policy_s3fifo};

static unsigned shard_count_for(const struct cache_options *options)
{
    if (options->max_entries && options->max_entries <= EXACT_ORDER_MAX_ENTRIES)
        return 1;
    unsigned count = SHARDS_MAX;
    while (options->threads && count / 2 >= options->threads * options->threads * SHARDS_PER_PAIR)
        count /= 2;
    while (count > 1 && options->max_memory / count < BYTES_PER_SHARD_MIN)
        count /= 2;
    return count;
}

static void init_shard(struct cache *cache, unsigned number, uint16_t salt)
{
    struct shard *shard = &cache->shards[number];
    // A lock is held for less time than it takes to sleep, so a waiter spins first.
    shard->lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
    shard->leases = shard->entries = (struct table){
        .slabs = &cache->slabs, .secret = &cache->secret, .is_by_stamp = number == JOBS_SHARD};
    for (enum heap_kind kind = 0; kind < HEAPS; kind++)
        shard->heaps[kind].slabs = &cache->slabs;
    shard->order.table = &shard->entries;
    shard->order.tick = cache->shard_count > 1 ? &cache->tick : NULL;
    shard->last_stamp = (salt + number) % (1U << STAMP_SALT_BITS);
    cache->earliest_deadline[number] = CLOCK_NEVER;
}

static void signal_sparse(void *cache)
{
    cache_signal(cache, CACHE_SPARSE);
}

struct cache *cache_create(const struct cache_options *options)
{
    struct cache *cache = aligned_alloc(alignof(struct cache), sizeof *cache);
    if (!cache)
        return NULL;
    memset(cache, 0, sizeof *cache);
    if (!slabs_init(&cache->slabs)) {
        free(cache);
        return NULL;
    }
    cache->slabs.alarm = signal_sparse;
    cache->slabs.context = cache;
    cache->options = *options;
    cache->policy = policies[options->policy];
    cache->shard_count = shard_count_for(options);
    cache->bytes_limit = options->max_memory;
    cache_enforce_max_entries(cache, true);
    cache->watched_deadline = CLOCK_NEVER;
    cache->sweep.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    cache->sweep.cursor = CACHE_WALK_END;
    random_fill(&cache->secret, sizeof cache->secret);
    uint16_t salt;
    random_fill(&salt, sizeof salt);
    for (unsigned i = 0; i < COUNT_OF(cache->shards); i++)
        init_shard(cache, i, salt);
    for (unsigned i = 0; i < SHARDS_MAX; i++)
        cache->victim_tick[i] = NO_VICTIM;
    for (unsigned i = 0; i < LEASE_WAITLISTS; i++)
        waitlist_init(&cache->lease_waiters[i]);
    return cache;
}

static void destroy_table(struct cache *cache, unsigned shard, struct table *table)
{
    struct table_group group = {.end = 0};
    while (!(group.end >> TABLE_POSITION_BITS)) {
        table_gather(table, group.end, &group);
        struct hold hold;
        hold_begin(&hold, cache, shard, 0);
        for (size_t i = 0; i < group.count; i++)
            hold_drop(&hold, group.ids[i]);
        hold.changed = false; // its heaps name entries that are gone
        hold_end(&hold);
    }
    array_free(&table->buckets);
}

void cache_destroy(struct cache *cache)
{
    cache->slabs.alarm_at = SIZE_MAX;
    for (unsigned i = 0; i < COUNT_OF(cache->shards); i++) {
        struct shard *shard = &cache->shards[i];
        destroy_table(cache, i, &shard->entries);
        destroy_table(cache, i, &shard->leases);
        for (enum heap_kind kind = 0; kind < HEAPS; kind++)
            array_free(&shard->heaps[kind].ids);
        extent_put(&shard->order.policy_state);
    }
    for (size_t i = 0; i < cache->queues.count; i++) {
        array_free(&cache->queues.by_name[i]->ready.ids);
        free(cache->queues.by_name[i]);
    }
    slabs_destroy(&cache->slabs);
    free(cache);
}

void cache_enforce_max_entries(struct cache *cache, bool enforce)
{
    cache->size_limit =
        enforce && cache->options.max_entries ? cache->options.max_entries : SIZE_MAX;
}

struct cache_goal cache_pinned_share(const struct cache *cache)
{
    size_t entries = cache->options.max_entries;
    return (struct cache_goal){entries ? entries - howmany(entries, 4) : SIZE_MAX,
                               cache->options.max_memory / 4 * 3};
}

size_t cache_replay_limit(const struct cache *cache)
{
    return cache->options.max_memory + cache->options.max_memory / REPLAY_HEADROOM_PARTS;
}

struct cache_usage cache_usage(const struct cache *cache)
{
    size_t bytes = cache->bytes, limit = cache->options.max_memory;
    return (struct cache_usage){
        .size = cache->size,
        .bytes = bytes,
        .unused_bytes = limit - MIN(bytes, limit),
        .pinned_size = cache->pinned_size,
        .pinned_bytes = cache->pinned_bytes,
        .removed_bytes = cache->removed_bytes,
        .lease_bytes = cache->lease_bytes,
        .hole_bytes = cache->slabs.hole_bytes,
    };
}

struct cache_counts cache_counts(struct cache *cache)
{
    struct cache_counts counts = {0};
    for (struct shard *shard = cache->shards; shard < cache->shards + cache->shard_count; shard++) {
        pthread_mutex_lock(&shard->lock);
        counts.hits += shard->hits;
        counts.misses += shard->misses;
        counts.puts += shard->puts;
        counts.leases += shard->leases.count;
        for (int cause = 0; cause < CACHE_CAUSES; cause++)
            counts.removals[cause] += shard->removals[cause];
        pthread_mutex_unlock(&shard->lock);
    }
    return counts;
}

void cache_add_listener(struct cache *cache, cache_listener *listener, void *context)
{
    size_t i = 0;
    while (i < LISTENERS_MAX && cache->listeners[i].hear)
        i++;
    CHECK(i < LISTENERS_MAX);
    cache->listeners[i].hear = listener;
    cache->listeners[i].context = context;
}

void cache_on(struct cache *cache, enum cache_signal signal, cache_handler *handler, void *context)
{
    cache->handlers[signal].handle = handler;
    cache->handlers[signal].context = context;
}

void cache_set_lent(struct cache *cache, size_t bytes)
{
    if (cache->lent != bytes)
        cache->lent = bytes;
}

void cache_set_recorder(struct cache *cache, const struct recorder *recorder)
{
    cache->recorder = recorder ? *recorder : (struct recorder){0};
}

void cache_flush_records(struct cache *cache)
{
    if (cache->recorder.flush)
        cache->recorder.flush(cache->recorder.context);
}

void cache_set_phase(struct cache *cache, enum cache_phase phase)
{
    if (phase == CACHE_REPLAYING || cache->phase == CACHE_REPLAYING) {
        cache_enforce_max_entries(cache, phase != CACHE_REPLAYING);
        cache->bytes_limit =
            phase == CACHE_REPLAYING ? cache_replay_limit(cache) : cache->options.max_memory;
    }
    cache->phase = phase;
    for (struct shard *shard = cache->shards; shard < cache->shards + cache->shard_count; shard++) {
        pthread_mutex_lock(&shard->lock);
        pthread_mutex_unlock(&shard->lock);
    }
}
