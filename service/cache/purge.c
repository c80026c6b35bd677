// Deleting by prefix.
//
// A purge walks the cache and deletes each match, with a record of its own. But emptying the cache,
// or any purge on a full disk, is a sweep: one record says that all matches are gone.
//
// From that record on they must count as gone, though the walk has yet to meet them. So each entry
// has a colour, and a sweep flips the cache's. Writes and the walk give an entry the new colour,
// and a match that still has the old one is doomed: whoever meets it removes it.
#include "service/base/clock.h"
#include "service/cache/shard.h"

bool sweep_dooms(const struct cache *cache, const struct entry *entry)
{
    const struct sweep *sweep = &cache->sweep;
    return entry->colour != sweep->colour && !entry_has_lapsed(entry, sweep->began_at) &&
           (sweep->takes_timers || !entry_timer(entry)) &&
           text_starts_with(entry_key(entry), (struct text){sweep->prefix, sweep->prefix_length});
}

// For these two the caller holds the sweep's lock.

static void sweep_step(struct cache *cache)
{
    struct sweep *sweep = &cache->sweep;
    struct hold hold;
    struct table_group group;
    sweep->cursor = walk_step(&hold, cache, sweep->cursor, false, TEXT(""), &group);
    struct text prefix = {sweep->prefix, sweep->prefix_length};
    for (size_t i = 0; i < group.count; i++) {
        struct entry *entry = hold_entry(&hold, group.ids[i]);
        if (sweep_dooms(cache, entry)) {
            shard_remove(&hold, group.ids[i], CACHE_DELETED);
            continue;
        }
        sweep->kept += entry->colour != sweep->colour && entry_timer(entry) &&
                       !entry_has_lapsed(entry, hold.now) &&
                       text_starts_with(entry_key(entry), prefix);
        entry->colour = sweep->colour;
    }
    hold_end(&hold);
    if (sweep->cursor == CACHE_WALK_END && sweep->purge) {
        sweep->purge->deleted += sweep->deleted;
        sweep->purge->kept = sweep->kept;
        sweep->purge->is_swept = true;
        sweep->purge = NULL;
    }
}

// Returns the latest time that any shard has seen, and has each go on from `now_us` or later.
static uint64_t pause_shards(struct cache *cache, bool is_paused, uint64_t now_us)
{
    for (struct shard *shard = cache->shards; shard < cache->shards + cache->shard_count; shard++) {
        pthread_mutex_lock(&shard->lock);
        shard->is_paused = is_paused;
        now_us = shard->now_us = MAX(now_us, shard->now_us);
        pthread_mutex_unlock(&shard->lock);
    }
    return now_us;
}

// Every shard is paused, so that the record falls between the same changes as the flip does.
// `began_at` is 0 for now.
static enum cache_status sweep_begin(struct cache *cache, struct purge *purge, uint64_t began_at,
                                     struct waiter *waiter)
{
    uint64_t now_us = pause_shards(cache, true, clock_now_us());
    struct item item = {.key = purge->prefix, .settings.deadline = began_at ?: now_us / 1000};
    struct record record = {RECORD_PURGE, NEED_PURGE, &item, .takes_timers = purge->takes_timers};
    const struct recorder *recorder = &cache->recorder;
    enum cache_status status =
        recorder->record ? recorder->record(recorder->context, &record, waiter) : CACHE_OK;
    struct sweep *sweep = &cache->sweep;
    if (status == CACHE_OK) {
        sweep->colour ^= 1;
        sweep->takes_timers = purge->takes_timers;
        sweep->began_at = item.settings.deadline;
        sweep->prefix_length = (size_t)(text_copy(sweep->prefix, purge->prefix) - sweep->prefix);
        sweep->deleted = sweep->kept = 0;
        sweep->cursor = CACHE_WALK_START;
        sweep->purge = purge;
        purge->stage = PURGE_SWEEPING;
    }
    pause_shards(cache, false, now_us);
    return status;
}

// One that has to wait for another's sweep helps to finish it.
static enum cache_status go_on_sweeping(struct cache *cache, struct purge *purge, uint64_t began_at,
                                        struct waiter *waiter)
{
    if (pthread_mutex_trylock(&cache->sweep.lock) != 0)
        return CACHE_AGAIN;
    enum cache_status status = CACHE_OK;
    if (!purge->is_swept && cache->sweep.cursor != CACHE_WALK_END)
        sweep_step(cache);
    else if (purge->stage == PURGE_WAITING)
        status = sweep_begin(cache, purge, began_at, waiter);
    if (status == CACHE_OK && !purge->is_swept)
        status = CACHE_AGAIN;
    pthread_mutex_unlock(&cache->sweep.lock);
    return status;
}

void sweep_all(struct cache *cache, struct text prefix, bool takes_timers, uint64_t began_at)
{
    struct purge purge = {prefix, takes_timers, .stage = PURGE_WAITING};
    while (go_on_sweeping(cache, &purge, began_at, NULL) == CACHE_AGAIN)
        continue;
}

// Leases go first: a holder that fills its key before its turn then leaves an entry to delete.
static enum cache_status void_leases(struct cache *cache, struct purge *purge)
{
    struct hold hold;
    struct table_group group;
    purge->cursor = walk_step(&hold, cache, purge->cursor, true, purge->prefix, &group);
    for (size_t i = 0; i < group.count; i++)
        lease_remove(&hold, group.ids[i]);
    hold_end(&hold);
    if (purge->cursor == CACHE_WALK_END) {
        purge->stage = purge->prefix.length ? PURGE_ENTRIES : PURGE_WAITING;
        purge->cursor = CACHE_WALK_START;
    }
    return CACHE_AGAIN;
}

static enum cache_status delete_entries(struct cache *cache, struct purge *purge,
                                        struct waiter *waiter)
{
    struct hold hold;
    struct table_group group;
    uint64_t next = walk_step(&hold, cache, purge->cursor, false, purge->prefix, &group);
    hold.waiter = waiter;
    // A disk that takes no store keeps its last room for deletes that cannot be swept.
    enum cache_status status =
        group.count ? would_store(cache, &(struct item){.key = purge->prefix}, waiter) : CACHE_OK;
    size_t kept = 0;
    for (size_t i = 0; i < group.count && status == CACHE_OK; i++) {
        const struct entry *entry = hold_entry(&hold, group.ids[i]);
        if (entry_has_lapsed(entry, hold.now) || sweep_dooms(cache, entry))
            shard_remove(&hold, group.ids[i], CACHE_EXPIRED);
        else if (entry_timer(entry) && !purge->takes_timers)
            kept++;
        else if ((status = shard_remove(&hold, group.ids[i], CACHE_DELETED)) == CACHE_OK)
            purge->deleted++;
    }
    hold_end(&hold);
    if (status == CACHE_NOT_RECORDED) {
        purge->stage = PURGE_WAITING;
        return CACHE_AGAIN;
    }
    if (status != CACHE_OK)
        return status;
    purge->kept += kept;
    purge->cursor = next;
    return next == CACHE_WALK_END ? CACHE_OK : CACHE_AGAIN;
}

enum cache_status cache_purge(struct cache *cache, struct purge *purge, struct waiter *waiter)
{
    switch (purge->stage) {
    case PURGE_LEASES:
        return void_leases(cache, purge);
    case PURGE_ENTRIES:
        return delete_entries(cache, purge, waiter);
    case PURGE_WAITING:
    case PURGE_SWEEPING:
        break;
    }
    return go_on_sweeping(cache, purge, 0, waiter);
}

// What it leaves is doomed all the same, and goes when it is met or at the next sweep.
void cache_abandon_purge(struct cache *cache, struct purge *purge)
{
    pthread_mutex_lock(&cache->sweep.lock);
    if (cache->sweep.purge == purge)
        cache->sweep.purge = NULL;
    pthread_mutex_unlock(&cache->sweep.lock);
}
