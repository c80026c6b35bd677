// Looking keys up, many at a time.
#include "service/base/check.h"
#include "service/base/clock.h"
#include "service/cache/shard.h"

// A smaller cache stays in the processor's own.
#define PREFETCH_MIN_ENTRIES 4096
// The header, the key and a small value. The hardware follows a longer one by itself.
#define PREFETCHED_LINES 4
// Well short of overflowing the count, whatever other threads add meanwhile.
#define REFERENCES_MAX (ENTRY_COUNT_MASK / 2)

// Starts to fetch what a look-up needs after `depth` steps: the bucket, each entry of its chain,
// and last what a use will write to. False when there is no more.
static bool fetch(const struct table *table, struct text key, uint64_t hash, unsigned depth)
{
    const entry_id *bucket = table_bucket(table, hash);
    if (!bucket || depth == 0) {
        __builtin_prefetch(bucket);
        return bucket != NULL;
    }
    for (entry_id id = *bucket; id;) {
        const struct entry *entry = entry_at(table->slabs, id);
        if (--depth == 0) {
            for (size_t line = 0; line < PREFETCHED_LINES; line++)
                __builtin_prefetch((const char *)entry + line * CACHE_LINE);
            return true;
        }
        if (depth == 1 && text_equals(entry_key(entry), key)) {
            if (!entry_is_pinned(entry) && entry->newer)
                __builtin_prefetch(&entry_at(table->slabs, entry->newer)->older);
            if (!entry_is_pinned(entry) && entry->older)
                __builtin_prefetch(&entry_at(table->slabs, entry->older)->newer);
            break;
        }
        id = entry->next_in_bucket;
    }
    return false;
}

// Each pass takes every key one step further, without waiting for any.
static void prefetch(struct cache *cache, const struct text *keys, const uint64_t *hashes,
                     size_t count)
{
    if (count < 2 || cache->size < PREFETCH_MIN_ENTRIES)
        return;
    uint64_t unfinished = ((uint64_t)1 << count) - 1;
    for (unsigned depth = 0; unfinished; depth++) {
        for (uint64_t rest = unfinished; rest; rest &= rest - 1) {
            unsigned i = (unsigned)__builtin_ctzll(rest);
            struct shard *shard = &cache->shards[shard_index(cache, hashes[i])];
            bool goes_on = false;
            if (pthread_mutex_trylock(&shard->lock) == 0) {
                goes_on = fetch(&shard->entries, keys[i], hashes[i], depth);
                pthread_mutex_unlock(&shard->lock);
            }
            unfinished ^= (uint64_t)!goes_on << i;
        }
    }
}

static void hash_all(const struct cache *cache, const struct text *keys, size_t count,
                     uint64_t *hashes)
{
    CHECK(count <= CACHE_KEYS_AT_ONCE);
    for (size_t i = 0; i < count; i++)
        hashes[i] = table_hash(&cache->secret, keys[i]);
}

void cache_prefetch(struct cache *cache, const struct text *keys, size_t count)
{
    if (count < 2 || cache->size < PREFETCH_MIN_ENTRIES)
        return;
    uint64_t hashes[CACHE_KEYS_AT_ONCE];
    hash_all(cache, keys, count, hashes);
    prefetch(cache, keys, hashes, count);
}

static bool read_one(struct hold *hold, struct text key, uint64_t hash, bool is_use,
                     struct item *item)
{
    entry_id id = shard_find_live(hold, key, hash);
    *(id ? &hold->shard->hits : &hold->shard->misses) += is_use;
    item->stamp = item->reference = 0;
    if (!id)
        return true;
    if (entry_references(hold_entry(hold, id)) > REFERENCES_MAX)
        return false;
    if (is_use)
        shard_use(hold, id);
    hold_hand_over(hold, id, item);
    return true;
}

bool cache_read(struct cache *cache, const struct text *keys, size_t count, bool is_use,
                struct item *items)
{
    uint64_t hashes[CACHE_KEYS_AT_ONCE], now_us = clock_now_us();
    hash_all(cache, keys, count, hashes);
    prefetch(cache, keys, hashes, count);
    for (size_t i = 0; i < count; i++) {
        struct hold hold;
        hold_begin(&hold, cache, shard_index(cache, hashes[i]), now_us);
        bool succeeded = read_one(&hold, keys[i], hashes[i], is_use, &items[i]);
        hold_end(&hold);
        if (succeeded)
            continue;
        while (i-- > 0)
            cache_release(cache, items[i].reference);
        return false;
    }
    return true;
}
