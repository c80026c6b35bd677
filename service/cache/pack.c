// Moving entries into the holes of other pages, so that their own can go back to the kernel.
//
// While the process is within its memory, holes cost nothing and will soon be filled, so a monitor
// packs only when there are many. Beyond that, whoever takes new memory first packs as much.
#include "service/base/clock.h"
#include "service/cache/shard.h"

#define MOVES_PER_STEP 32
#define MERGES_PER_STEP 64
#define MOVED_BYTES_PER_STEP (128 * KIB)

// With fewer, a workload of mixed sizes would move an entry for each write.
static size_t holes_tolerated(const struct cache *cache)
{
    return 2 * MIB + cache->options.max_memory / 512;
}

size_t cache_extent_ceiling(const struct cache *cache)
{
    return cache->options.max_memory + holes_tolerated(cache);
}

bool pack_is_urgent(const struct cache *cache)
{
    return cache->slabs.hole_bytes > holes_tolerated(cache) &&
           extents_usage().used > cache_extent_ceiling(cache);
}

bool cache_watch_sparseness(struct cache *cache)
{
    size_t line = holes_tolerated(cache) + cache->bytes / 16;
    // The alarm is set low, as the line falls with the cache's bytes.
    cache->slabs.alarm_at = MAX(line / 2, MIN(cache->slabs.hole_bytes + MIB, line));
    return cache->slabs.hole_bytes > line;
}

static struct heap *heap_of(const struct hold *hold, const struct table *table,
                            const struct entry *entry)
{
    if (table->is_by_stamp)
        return jobs_heap_of(hold, entry);
    return table == &hold->shard->leases ? &hold->shard->heaps[HEAP_LEASES]
                                         : hold_heap_of(hold, entry);
}

// The caller's reference keeps the block from being reused, but the entry may have left, or have
// gained a reader, by the time that its shard is locked. Returns the bytes moved.
static size_t move(struct cache *cache, entry_id id, uint64_t now_us)
{
    struct entry *entry = entry_at(&cache->slabs, id);
    unsigned owner = entry_owner(entry);
    if (owner == OWNER_NONE || owner == OWNER_REMOVED) {
        cache_release(cache, id);
        return 0;
    }
    struct hold hold;
    hold_begin(&hold, cache, (owner - 1) / 2, now_us);
    bool is_idle = entry->holders == (owner << ENTRY_OWNER_SHIFT | 2);
    entry_id copy = is_idle ? slabs_take_better(&cache->slabs, id) : 0;
    size_t size = copy ? cache->slabs.places[id >> SLAB_BLOCK_BITS].block_size : 0;
    if (copy) {
        size_t kept = sizeof entry->holders;
        memcpy((char *)hold_entry(&hold, copy) + kept, (char *)entry + kept, size - kept);
        struct table *table = (owner - 1) % 2 ? &hold.shard->leases : &hold.shard->entries;
        shard_replace(&hold, table, heap_of(&hold, table, entry), id, copy);
        entry->inline_length = 0; // a large value is the copy's now
        entry->holders--;
    }
    hold_end(&hold);
    if (!copy)
        cache_release(cache, id);
    return size;
}

size_t cache_pack(struct cache *cache)
{
    entry_id ids[MOVES_PER_STEP];
    size_t count, gained = 0;
    if (!slabs_choose_moves(&cache->slabs, ids, COUNT_OF(ids), &count, &gained))
        return 0;
    uint64_t now_us = clock_now_us();
    for (size_t i = 0; i < count; i++) {
        if (gained < MOVED_BYTES_PER_STEP)
            gained += move(cache, ids[i], now_us);
        else
            cache_release(cache, ids[i]);
    }
    return gained;
}

static unsigned shrink(struct table *table, size_t count)
{
    unsigned merges = 0;
    while (merges < MERGES_PER_STEP && table_shrink(table))
        merges++;
    table_trim(table, count);
    return merges;
}

bool cache_shrink_indexes(struct cache *cache)
{
    unsigned merges = 0;
    for (unsigned i = 0; i <= cache->shard_count && merges < MERGES_PER_STEP; i++) {
        bool is_jobs = i == cache->shard_count;
        struct hold hold;
        hold_begin_politely(&hold, cache, is_jobs ? JOBS_SHARD : i);
        struct shard *shard = hold.shard;
        merges += shrink(&shard->entries, is_jobs ? cache->queues.members : shard->entries.count);
        merges += shrink(&shard->leases, shard->leases.count);
        hold_end(&hold);
    }
    return merges >= MERGES_PER_STEP;
}
