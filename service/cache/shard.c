// Finding, using, moving and removing an entry in its shard.
#include "service/cache/shard.h"

// A restart may then shorten the life of an idle entry by this part of `idle`.
#define RECORDED_USES_PER_IDLE 10

entry_id shard_find_live(struct hold *hold, struct text key, uint64_t hash)
{
    entry_id id = table_find(&hold->shard->entries, key, hash);
    if (!id)
        return 0;
    const struct entry *entry = hold_entry(hold, id);
    if (!entry_has_lapsed(entry, hold->now) && !sweep_dooms(hold->cache, entry))
        return id;
    shard_remove(hold, id, CACHE_EXPIRED);
    return 0;
}

uint64_t shard_deadline_for(const struct hold *hold, const struct settings *settings)
{
    uint64_t fixed = settings->fixed_deadline, idle = hold_start_time(hold) + settings->idle_ms;
    return settings->idle_ms && (!fixed || idle < fixed) ? idle : fixed;
}

// Each use of a timer is recorded, or its job could come early after a restart.
static void slide(struct hold *hold, entry_id id, struct sliding *sliding)
{
    struct entry *entry = hold_entry(hold, id);
    struct item item;
    hold_describe(hold, id, &item);
    item.settings.deadline = shard_deadline_for(hold, &item.settings);
    if (item.settings.deadline == entry->deadline)
        return;
    heap_set_deadline(hold_heap_of(hold, entry), id, item.settings.deadline);
    hold->changed = true;
    uint64_t interval = item_has_queue(&item) ? 0 : sliding->idle_ms / RECORDED_USES_PER_IDLE;
    if (hold->now >= sliding->recorded_at + interval &&
        hold_record(hold, &(struct record){RECORD_TOUCH, NEED_OPTIONAL, .item = &item}) == CACHE_OK)
        sliding->recorded_at = hold->now;
}

void shard_use(struct hold *hold, entry_id id)
{
    const struct entry *entry = hold_entry(hold, id);
    if (!entry_is_pinned(entry)) {
        hold->changed |= entry->older == 0; // it may have been the next victim
        hold->cache->policy->used(&hold->shard->order, id);
    }
    struct sliding *sliding = entry_sliding(entry);
    if (sliding)
        slide(hold, id, sliding);
}

static void unlink_entry(struct hold *hold, entry_id id)
{
    struct shard *shard = hold->shard;
    const struct entry *entry = hold_entry(hold, id);
    struct heap *heap = hold_heap_of(hold, entry);
    heap_set_deadline(heap, id, 0);
    array_trim(&heap->ids, heap->count);
    table_remove(&shard->entries, id, table_hash_of(&shard->entries, id));
    table_trim(&shard->entries, shard->entries.count);
    if (!entry_is_pinned(entry))
        order_remove(&shard->order, id);
    if (order_length(&shard->order) == 0)
        extent_put(&shard->order.policy_state);
    hold->freed_size++;
    hold->changed = true;
}

static void discard(struct hold *hold, entry_id id)
{
    struct cache *cache = hold->cache;
    const struct entry *entry = hold_entry(hold, id);
    size_t cost = cost_of_entry(cache, id);
    hold->freed_bytes += cost;
    if (entry_is_pinned(entry)) {
        cache->pinned_size--;
        cache->pinned_bytes -= cost;
    }
    const struct timer *timer = entry_timer(entry);
    if (timer)
        queues_unschedule(hold, timer->queue_number);
    hold_drop(hold, id);
}

static enum cache_status record_removal(struct hold *hold, const struct item *item,
                                        enum cache_cause cause)
{
    struct record record = {RECORD_REMOVE, NEED_REMOVAL, item, .outdated = item};
    if (cause == CACHE_EVICTED)
        record.need = NEED_GROWTH; // it only serves a write
    if (cause != CACHE_EXPIRED)
        return hold_record(hold, &record);
    record = (struct record){RECORD_EXPIRE, NEED_OPTIONAL, item,
                             .outdated = item_has_queue(item) ? NULL : item};
    if (hold->phase != CACHE_STOPPING)
        hold_record(hold, &record);
    return CACHE_OK;
}

static void announce(struct hold *hold, const struct item *item, enum cache_cause cause)
{
    const struct cache *cache = hold->cache;
    bool is_news =
        hold->phase == CACHE_SERVING || (hold->phase == CACHE_STOPPING && cause != CACHE_EXPIRED);
    hold->shard->removals[cause] += is_news || cause == CACHE_EVICTED;
    if (!is_news)
        return;
    struct cache_removal removal = {
        .item = item,
        .cause = cause,
        .at = cause == CACHE_EXPIRED ? item->settings.deadline : hold->now,
        .now_us = hold->now_us,
        .freed_bytes = hold->freed_bytes,
    };
    if (cause == CACHE_EXPIRED)
        removal.late_us = MIN(hold->now_us - removal.at * 1000,
                              hold_wall_us(hold) - (item->stamp >> STAMP_SALT_BITS));
    for (size_t i = 0; i < LISTENERS_MAX && cache->listeners[i].hear; i++)
        cache->listeners[i].hear(cache->listeners[i].context, &removal);
}

enum cache_status shard_remove(struct hold *hold, entry_id id, enum cache_cause cause)
{
    struct item item;
    hold_describe(hold, id, &item);
    if (sweep_dooms(hold->cache, hold_entry(hold, id))) {
        cause = CACHE_DELETED;
        hold->cache->sweep.deleted++;
    } else {
        enum cache_status status = record_removal(hold, &item, cause);
        if (status != CACHE_OK)
            return status;
    }
    unlink_entry(hold, id);
    bool becomes_job = cause == CACHE_EXPIRED && item_has_queue(&item);
    if (!becomes_job)
        discard(hold, id);
    announce(hold, &item, cause);
    // Last, since from then on another thread may end the job and free it.
    if (becomes_job)
        jobs_adopt(hold, id, item.settings.deadline);
    return CACHE_OK;
}

void shard_replace(struct hold *hold, struct table *table, struct heap *heap, entry_id id,
                   entry_id copy)
{
    const struct entry *from = hold_entry(hold, id);
    struct entry *to = hold_entry(hold, copy);
    size_t places = offsetof(struct entry, stamp) + sizeof from->stamp;
    memcpy((char *)to + places, (const char *)from + places, sizeof *from - places);
    table_replace(table, id, copy, table_hash_of(table, id));
    heap_replace(heap, copy);
    if (!entry_is_pinned(to))
        order_replace(&hold->shard->order, copy);
    hold_set_owner(hold, copy, owner_for(hold, table));
    hold_drop(hold, id);
}
