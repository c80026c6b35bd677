// Walks go through the slots from the top down, taking a block from each shard in turn so that no
// lock is wanted twice in a row. The cursor is one more than the next position, where
// position = (block * shards + shard) * BLOCK + offset.
#include "service/cache/shard.h"

#define BLOCK REMOVALS_PER_HOLD

enum target {
    ENTRIES,
    LEASES,
};

// Returns false to stop at this slot. It may remove the slot.
typedef bool slot_visitor(struct hold *hold, slot_id id, void *context);

static struct table *table_of(struct shard *shard, enum target target)
{
    return target == ENTRIES ? &shard->entries : &shard->leases;
}

static uint64_t first_cursor(struct cache *cache, enum target target)
{
    uint64_t longest = 0;
    for (struct shard *shard = cache->shards; shard < cache->shards + cache->shard_count; shard++) {
        pthread_mutex_lock(&shard->lock);
        longest = MAX(longest, table_of(shard, target)->count);
        pthread_mutex_unlock(&shard->lock);
    }
    return howmany(longest, BLOCK) * cache->shard_count * BLOCK;
}

static void step(struct cache *cache, uint64_t *cursor, enum target target, struct text prefix,
                 slot_visitor *visit, void *context)
{
    if (*cursor == CACHE_WALK_END)
        return;
    uint64_t turn = (*cursor - 1) / BLOCK;
    uint64_t below = turn / cache->shard_count * BLOCK; // the slots under this block
    struct hold hold;
    hold_begin(&hold, cache, (unsigned)(turn % cache->shard_count));
    struct table *table = table_of(hold.shard, target);
    bool is_far_above = below > 2 * (uint64_t)table->count + BLOCK;

    uint64_t top = MIN(below + (*cursor - turn * BLOCK), table->count);
    for (uint64_t id = top; id > below; id--)
        __builtin_prefetch(table_slot(table, (slot_id)id)->entry->bytes);
    *cursor = turn * BLOCK;
    for (uint64_t id = top; id > below; id--) {
        const struct entry *entry = slot_entry(table_slot(table, (slot_id)id));
        if (text_starts_with(entry_key(entry), prefix) && !visit(&hold, (slot_id)id, context)) {
            *cursor += id - below;
            break;
        }
    }
    hold_end(&hold);
    // At the start, or after the cache has shrunk, skip the blocks that no shard reaches.
    if (is_far_above) {
        uint64_t first = first_cursor(cache, target);
        *cursor = MIN(*cursor, first);
    }
}

struct visit {
    cache_visitor *visit;
    void *context;
};

static bool show_entry(struct hold *hold, slot_id id, void *context)
{
    const struct visit *visit = context;
    const struct slot *slot = table_slot(&hold->shard->entries, id);
    struct cache_expiry expiry = shard_expiry(slot);
    return visit->visit(visit->context, slot_entry(slot), &expiry, shard_item(hold, slot).ttl_ms);
}

void cache_walk(struct cache *cache, uint64_t *cursor, struct text prefix, cache_visitor *visit,
                void *context)
{
    step(cache, cursor, ENTRIES, prefix, show_entry, &(struct visit){visit, context});
}

static bool void_lease(struct hold *hold, slot_id id, void *context)
{
    (void)context;
    lease_remove(hold, id);
    return true;
}

struct deletion {
    size_t count;
    bool refused;
};

static bool delete_entry(struct hold *hold, slot_id id, void *context)
{
    struct deletion *deletion = context;
    bool lapsed = slot_has_lapsed(table_slot(&hold->shard->entries, id), hold->now);
    deletion->refused = !shard_remove(hold, id, lapsed ? CACHE_EXPIRED : CACHE_DELETED);
    deletion->count += !lapsed && !deletion->refused;
    return !deletion->refused;
}

// Leases go first: a holder that fills its key before its turn then leaves an entry to delete.
enum cache_status cache_purge(struct cache *cache, struct cache_purge *purge)
{
    struct deletion deletion = {0};
    if (purge->leases != CACHE_WALK_END)
        step(cache, &purge->leases, LEASES, purge->prefix, void_lease, NULL);
    else
        step(cache, &purge->entries, ENTRIES, purge->prefix, delete_entry, &deletion);
    purge->deleted += deletion.count;
    return deletion.refused ? CACHE_NOT_RECORDED : CACHE_OK;
}
