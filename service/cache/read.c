#include "service/cache/shard.h"

// A restart may then shorten the life of an idle entry by this part of `idle`.
#define RECORDED_USES_PER_IDLE 10

static void slide(struct hold *hold, slot_id id, struct sliding *sliding)
{
    struct cache_record record = {
        .kind = CACHE_RECORD_TOUCH,
        .entry = sliding->entry,
        .expiry = shard_expiry_from_now(hold, sliding->ttl_deadline, sliding->idle_ms),
    };
    table_set_deadline(&hold->shard->entries, id, record.expiry.deadline);
    hold->changed = true;
    if (hold->now >= sliding->recorded_at + sliding->idle_ms / RECORDED_USES_PER_IDLE &&
        shard_commit(hold, &record))
        sliding->recorded_at = hold->now;
}

static void hand_over(const struct hold *hold, const struct slot *slot, struct cache_item *item)
{
    *item = shard_item(hold, slot);
    item->entry = entry_retain(slot_entry(slot));
}

void read_hit(struct hold *hold, slot_id id, struct cache_item *item)
{
    struct shard *shard = hold->shard;
    struct slot *slot = table_slot(&shard->entries, id);
    shard->hits++;
    if (slot->older == 0)
        hold->changed = true; // it may have been the next victim
    hold->cache->policy->used(&shard->order, id);
    if (slot->is_sliding)
        slide(hold, id, slot->sliding);
    hand_over(hold, slot, item);
}

static bool read_key(struct cache *cache, struct text key, bool is_use, struct cache_item *item)
{
    uint64_t hash = table_hash(&cache->secret, key);
    struct hold hold;
    hold_begin(&hold, cache, shard_index(cache, hash));
    slot_id id = shard_find_live(&hold, key, hash);
    if (!id) {
        *item = (struct cache_item){0};
        hold.shard->misses += is_use;
    } else if (is_use) {
        read_hit(&hold, id, item);
    } else {
        hand_over(&hold, table_slot(&hold.shard->entries, id), item);
    }
    hold_end(&hold);
    return id != 0;
}

bool cache_get(struct cache *cache, struct text key, struct cache_item *item)
{
    return read_key(cache, key, true, item);
}

bool cache_peek(struct cache *cache, struct text key, struct cache_item *item)
{
    return read_key(cache, key, false, item);
}
