// A cache as a whole: making it, its limits, its hooks and its counts.
#include <stdatomic.h>
#include <stdlib.h>

#include "service/base/check.h"
#include "service/base/clock.h"
#include "service/base/memory.h"
#include "service/base/random.h"
#include "service/cache/shard.h"

// Up to this many entries the eviction order is exact, which takes a single shard.
#define EXACT_ORDER_MAX_ENTRIES 10000
// Threads meet with the square of their number. More shards than they need would only push each
// other out of the processor's cache.
#define SHARDS_PER_PAIR 8
// A shard's first pages take 12 KiB, which should stay a small part of the limit.
#define BYTES_PER_SHARD_MIN MIB
// More than those pages and malloc's rounding can differ by between two runs.
#define REPLAY_HEADROOM_PARTS 32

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

struct cache *cache_create(const struct cache_options *options)
{
    struct cache *cache = aligned_alloc(alignof(struct cache), sizeof *cache);
    if (!cache)
        return NULL;
    *cache = (struct cache){
        .options = *options,
        .policy = policies[options->policy],
        .shard_count = shard_count_for(options),
        .ceiling = options->max_memory,
        .watched_deadline = CLOCK_NEVER,
    };
    cache_enforce_max_entries(cache, true);
    random_fill(&cache->secret, sizeof cache->secret);
    uint16_t salts[SHARDS_MAX];
    random_fill(salts, sizeof salts);

    // A lock is held for less time than it takes to sleep, so a waiter spins first.
    pthread_mutexattr_t spinning;
    pthread_mutexattr_init(&spinning);
    pthread_mutexattr_settype(&spinning, PTHREAD_MUTEX_ADAPTIVE_NP);
    for (unsigned i = 0; i < cache->shard_count; i++) {
        struct shard *shard = &cache->shards[i];
        pthread_mutex_init(&shard->lock, &spinning);
        shard->entries.secret = shard->leases.secret = &cache->secret;
        shard->order.table = &shard->entries;
        shard->order.tick = cache->shard_count > 1 ? &cache->tick : NULL;
        shard->last_stamp = salts[i];
        cache->earliest_deadline[i] = CLOCK_NEVER;
        cache->victim_tick[i] = NO_VICTIM;
    }
    pthread_mutexattr_destroy(&spinning);
    return cache;
}

static void destroy_table(struct table *table)
{
    for (slot_id id = 1; id <= table->count; id++) {
        struct slot *slot = table_slot(table, id);
        free(slot_entry(slot));
        if (slot->is_sliding)
            free(slot->sliding);
    }
    table->count = table->bucket_count = table->heap.count = 0;
    table_trim(table, 0);
}

void cache_destroy(struct cache *cache)
{
    for (struct shard *shard = cache->shards; shard < cache->shards + cache->shard_count; shard++) {
        destroy_table(&shard->entries);
        destroy_table(&shard->leases);
        free(shard->order.policy_state);
        pthread_mutex_destroy(&shard->lock);
    }
    free(cache);
}

void cache_release(struct cache *cache, struct entry *entry)
{
    if (entry && atomic_fetch_sub(&entry->references, 1) == (ENTRY_REMOVED | 1)) {
        cache->pinned_bytes -= memory_block_bytes(entry);
        free(entry);
    }
}

void cache_enforce_max_entries(struct cache *cache, bool enforce)
{
    cache->size_limit =
        enforce && cache->options.max_entries ? cache->options.max_entries : SIZE_MAX;
}

void cache_set_ceiling(struct cache *cache, size_t bytes)
{
    cache->ceiling = MIN(bytes, cache->options.max_memory);
}

struct cache_usage cache_usage(const struct cache *cache)
{
    return (struct cache_usage){cache->size, cache->bytes, cache->ceiling, cache->pinned_bytes,
                                cache->lease_bytes};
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
    size_t i = 0;
    while (i < HANDLERS_MAX && cache->handlers[signal][i].handle)
        i++;
    CHECK(i < HANDLERS_MAX);
    cache->handlers[signal][i] = (struct handler){handler, context};
}

void cache_set_committer(struct cache *cache, cache_committer *commit, void *context)
{
    cache->commit = commit;
    cache->commit_context = context;
}

void cache_set_phase(struct cache *cache, enum cache_phase phase)
{
    size_t max_memory = cache->options.max_memory;
    if (phase == CACHE_REPLAYING || cache->phase == CACHE_REPLAYING) {
        cache_enforce_max_entries(cache, phase != CACHE_REPLAYING);
        cache->ceiling = phase == CACHE_REPLAYING ? max_memory + max_memory / REPLAY_HEADROOM_PARTS
                                                  : MIN(cache->ceiling, max_memory);
    }
    cache->phase = phase;
    for (struct shard *shard = cache->shards; shard < cache->shards + cache->shard_count; shard++) {
        pthread_mutex_lock(&shard->lock);
        pthread_mutex_unlock(&shard->lock);
    }
}

void cache_expect(struct cache *cache, size_t entries)
{
    // A wrong guess may take half the headroom, so that it evicts nothing.
    size_t most = cache->options.max_memory / REPLAY_HEADROOM_PARTS / 2 / sizeof(slot_id);
    size_t each = MIN(MIN(entries, most) / cache->shard_count, SLOT_ID_MAX);
    for (unsigned i = 0; i < cache->shard_count; i++) {
        struct hold hold;
        hold_begin(&hold, cache, i);
        table_expect(&hold.shard->entries, (uint32_t)each);
        hold.changed = true;
        hold_end(&hold);
    }
}
