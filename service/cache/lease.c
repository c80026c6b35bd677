// A lease is the right to fill a key that is absent. The shard only knows who holds it and until
// when; callers that wait for it keep their own place and timer.
#include <stdlib.h>

#include "service/base/memory.h"
#include "service/cache/shard.h"

// A lease's share of its table: a slot, a heap cell and up to two buckets.
#define INDEX_COST (sizeof(struct slot) + 3 * sizeof(slot_id))

void lease_remove(struct hold *hold, slot_id id)
{
    struct table *leases = &hold->shard->leases;
    const struct slot *slot = table_slot(leases, id);
    struct entry *entry = slot->entry;
    if (slot->frequency && !slot_has_lapsed(slot, hold->now)) {
        bool is_first = !(hold->signals & 1U << CACHE_LEASE_ENDED);
        hold->ended_lease = is_first ? table_hash_of(leases, id) : 0;
        hold->signals |= 1U << CACHE_LEASE_ENDED;
    }
    table_remove(leases, id);
    hold->shard->lease_entry_bytes -= memory_block_bytes(entry) + INDEX_COST;
    shard_drop(hold, entry);
}

slot_id lease_find_live(struct hold *hold, struct text key, uint64_t hash)
{
    struct table *leases = &hold->shard->leases;
    slot_id id = table_find(leases, key, hash);
    if (id && slot_has_lapsed(table_slot(leases, id), hold->now)) {
        lease_remove(hold, id);
        return 0;
    }
    return id;
}

bool lease_has_token(const struct shard *shard, slot_id id, uint64_t token)
{
    return id && table_slot(&shard->leases, id)->entry->stamp == token;
}

static enum cache_status acquire(struct hold *hold, struct text key, uint64_t duration_ms,
                                 struct cache_lease *lease)
{
    struct shard *shard = hold->shard;
    slot_id id = lease_find_live(hold, key, lease->key_hash);
    if (id) {
        struct slot *slot = table_slot(&shard->leases, id);
        slot->frequency = 1;
        lease->deadline = slot->deadline;
        return CACHE_LEASE_BUSY;
    }
    if (duration_ms == 0)
        return CACHE_NOT_FOUND;

    struct entry *entry = entry_create(key, (struct labels){0}, (struct text){0});
    if (!entry || !table_reserve(&shard->leases, true, true)) {
        free(entry);
        return CACHE_NO_MEMORY;
    }
    lease->token = entry->stamp = shard_new_stamp(shard);
    lease->deadline = hold_start_time(hold) + duration_ms;
    shard->lease_entry_bytes += memory_block_bytes(entry) + INDEX_COST;
    id = table_insert(&shard->leases, entry, lease->key_hash);
    table_set_deadline(&shard->leases, id, lease->deadline);
    shard->misses++;
    hold->changed = true;
    return CACHE_LEASE_GRANTED;
}

enum cache_status cache_get_or_lease(struct cache *cache, struct text key, uint64_t duration_ms,
                                     struct cache_item *item, struct cache_lease *lease)
{
    *item = (struct cache_item){0};
    *lease = (struct cache_lease){.key_hash = table_hash(&cache->secret, key)};
    struct hold hold;
    hold_begin(&hold, cache, shard_index(cache, lease->key_hash));
    slot_id id = shard_find_live(&hold, key, lease->key_hash);
    if (id)
        read_hit(&hold, id, item);
    enum cache_status status = id ? CACHE_OK : acquire(&hold, key, duration_ms, lease);
    hold_end(&hold);
    return status;
}

enum cache_status cache_give_up_lease(struct cache *cache, struct text key, uint64_t token)
{
    uint64_t hash = table_hash(&cache->secret, key);
    struct hold hold;
    hold_begin(&hold, cache, shard_index(cache, hash));
    slot_id id = lease_find_live(&hold, key, hash);
    bool is_holder = lease_has_token(hold.shard, id, token);
    if (is_holder)
        lease_remove(&hold, id);
    hold_end(&hold);
    return is_holder ? CACHE_OK : CACHE_LEASE_LOST;
}
