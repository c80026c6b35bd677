// Each pass takes every key one step further along bucket, slot and entry, without waiting for any.
#include "service/cache/shard.h"

// A smaller cache stays in the processor's own.
#define PREFETCH_MIN_ENTRIES 4096

void cache_fetch_upcoming(struct cache *cache, struct cache_upcoming *upcoming)
{
    for (unsigned depth = 0; upcoming->count; depth++) {
        size_t unfinished = 0;
        for (size_t i = 0; i < upcoming->count; i++) {
            uint64_t hash = upcoming->hashes[i];
            struct shard *shard = &cache->shards[shard_index(cache, hash)];
            if (pthread_mutex_trylock(&shard->lock) != 0)
                continue;
            if (table_prefetch(&shard->entries, hash, depth))
                upcoming->hashes[unfinished++] = hash;
            pthread_mutex_unlock(&shard->lock);
        }
        upcoming->count = unfinished;
    }
}

void cache_add_upcoming(struct cache *cache, struct cache_upcoming *upcoming, struct text key)
{
    if (cache->size < PREFETCH_MIN_ENTRIES)
        return;
    upcoming->hashes[upcoming->count++] = table_hash(&cache->secret, key);
    if (upcoming->count == CACHE_PREFETCH_MAX)
        cache_fetch_upcoming(cache, upcoming);
}

void cache_prefetch(struct cache *cache, const struct text *keys, size_t count)
{
    struct cache_upcoming upcoming = {0};
    for (size_t i = 0; i < MIN(count, CACHE_PREFETCH_MAX); i++)
        cache_add_upcoming(cache, &upcoming, keys[i]);
    cache_fetch_upcoming(cache, &upcoming);
}
