// Applying records, to refill a cache.
//
// An expiry is recorded only if there is room, so its record may be missing. Later records make up
// for that: a store says that the key was free, and a job's record says that its timer lapsed.
#include "service/base/clock.h"
#include "service/cache/shard.h"

static entry_id find(struct hold *hold, struct text key)
{
    return table_find(&hold->shard->entries, key, table_hash(&hold->cache->secret, key));
}

static void begin_on_key(struct hold *hold, struct cache *cache, struct text key)
{
    hold_begin(hold, cache, shard_index(cache, table_hash(&cache->secret, key)), 0);
}

// Nobody has heard of that expiry, so it is news.
static void expire_unrecorded(struct hold *hold, entry_id id)
{
    hold->phase = CACHE_SERVING;
    shard_remove(hold, id, CACHE_EXPIRED);
    hold->phase = CACHE_REPLAYING;
}

static enum cache_status try_store(struct attempt *attempt, void *context)
{
    const struct record *record = context;
    struct hold *hold = &attempt->hold;
    struct item item = attempt->change->item;
    attempt->id = table_find(&hold->shard->entries, item.key, attempt->hash);
    if (record->kind == RECORD_TOUCH) {
        if (!attempt->id)
            return CACHE_NOT_FOUND;
        hold_describe(hold, attempt->id, &item);
        item.settings.deadline = record->item->settings.deadline;
        item.settings.fixed_deadline = record->item->settings.fixed_deadline;
        item.settings.idle_ms = record->item->settings.idle_ms;
    } else if (attempt->id && !record->overwrites) {
        expire_unrecorded(hold, attempt->id);
        attempt->id = 0;
    }
    return install(attempt, &item);
}

static enum cache_status store(struct cache *cache, const struct record *record,
                               struct buffer *body)
{
    struct change change = {.item = *record->item, .body = *body};
    *body = (struct buffer){0};
    enum cache_status status;
    do
        status = attempt_change(cache, &change, NULL, try_store, (void *)record);
    while (status == CACHE_AGAIN);
    return status == CACHE_CREATED ? CACHE_OK : status;
}

// `stamp` is 0 for whichever entry is there.
static enum cache_status remove_entry(struct cache *cache, struct text key, uint64_t stamp,
                                      enum cache_cause cause)
{
    struct hold hold;
    begin_on_key(&hold, cache, key);
    entry_id id = find(&hold, key);
    bool is_there = id && (!stamp || hold_entry(&hold, id)->stamp == stamp);
    if (is_there)
        shard_remove(&hold, id, cause);
    hold_end(&hold);
    return is_there ? CACHE_OK : CACHE_NOT_FOUND;
}

static enum cache_status change_job(struct cache *cache, const struct record *record)
{
    struct hold jobs;
    hold_begin(&jobs, cache, JOBS_SHARD, clock_now_us());
    entry_id id = jobs_find(&jobs, record->item->stamp);
    enum cache_status status = !id ? CACHE_NOT_FOUND
                               : record->kind == RECORD_JOB_END
                                   ? jobs_end(&jobs, id)
                                   : jobs_update(&jobs, id, record->item);
    hold_end(&jobs);
    return status;
}

// Its key may belong to another entry by now, so it is made with no place in any key's table.
static enum cache_status create_job(struct cache *cache, const struct item *item,
                                    struct buffer *body)
{
    struct change change = {.item = *item, .body = *body};
    *body = (struct buffer){0};
    struct plan plan = entry_plan(item);
    size_t cost = cost_of_plan(cache, plan);
    struct hold hold;
    begin_on_key(&hold, cache, item->key);
    uint16_t number = 0;
    entry_id id = 0;
    if (cache_prepare_value(&change) &&
        queues_schedule(&hold, item->settings.queue, &number) == CACHE_OK)
        id = slabs_take(&cache->slabs, slabs_class_for(plan.block_size));
    if (id) {
        struct entry *job = hold_entry(&hold, id);
        entry_write(job, plan, &change.item, buffer_extent(&change.body));
        entry_write_settings(job, &item->settings, number, 0);
        job->deadline = 0;
        job->fifo = ENTRY_PINNED;
        cache->bytes += cost;
        cache->pinned_size++;
        cache->pinned_bytes += cost;
        jobs_adopt(&hold, id, item->settings.fixed_deadline);
    } else if (number) {
        queues_unschedule(&hold, number);
    }
    hold_end(&hold);
    if (!id || !plan.extent_size)
        buffer_free(&change.body);
    return id ? CACHE_OK : CACHE_NO_MEMORY;
}

static enum cache_status restore_job(struct cache *cache, const struct record *record,
                                     struct buffer *body)
{
    const struct item *item = record->item;
    enum cache_status status = change_job(cache, record);
    if (status != CACHE_NOT_FOUND)
        return status;
    status = remove_entry(cache, item->key, item->stamp, CACHE_EXPIRED);
    if (status == CACHE_NOT_FOUND && record->kind == RECORD_JOB)
        status = create_job(cache, item, body);
    return status == CACHE_OK ? change_job(cache, record) : status;
}

enum cache_status cache_restore(struct cache *cache, const struct record *record,
                                struct buffer *body)
{
    const struct item *item = record->item;
    switch (record->kind) {
    case RECORD_STORE:
    case RECORD_TOUCH:
        return store(cache, record, body);
    case RECORD_REMOVE:
        return remove_entry(cache, item->key, 0, CACHE_DELETED);
    case RECORD_EXPIRE:
        return remove_entry(cache, item->key, 0, CACHE_EXPIRED);
    case RECORD_PURGE:
        sweep_all(cache, item->key, record->takes_timers, item->settings.deadline);
        return CACHE_OK;
    case RECORD_JOB:
    case RECORD_JOB_STATE:
    case RECORD_JOB_END:
        break;
    }
    return restore_job(cache, record, body);
}

bool cache_holds_pinned(struct cache *cache, struct text key)
{
    struct hold hold;
    begin_on_key(&hold, cache, key);
    entry_id id = find(&hold, key);
    bool is_pinned = id && entry_is_pinned(hold_entry(&hold, id));
    hold_end(&hold);
    return is_pinned;
}

struct cache_goal cache_lasting_pins(struct cache *cache)
{
    struct cache_goal pins = {cache->pinned_size, cache->pinned_bytes};
    for (uint64_t cursor = CACHE_WALK_START; cursor != CACHE_WALK_END;) {
        struct hold hold;
        struct table_group group;
        cursor = walk_step(&hold, cache, cursor, false, TEXT(""), &group);
        for (size_t i = 0; i < group.count; i++) {
            const struct entry *entry = hold_entry(&hold, group.ids[i]);
            if (entry_is_pinned(entry) && !entry_timer(entry) &&
                entry_has_lapsed(entry, hold.now)) {
                pins.size--;
                pins.bytes -= cost_of_entry(cache, group.ids[i]);
            }
        }
        hold_end(&hold);
    }
    return pins;
}
