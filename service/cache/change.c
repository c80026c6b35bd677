// The one path for every change to a key: check, get all that is needed, commit, then apply with
// nothing left that can fail.
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "service/base/units.h"
#include "service/cache/shard.h"

// Longer than any number with white space that a person would put round it.
#define COUNTER_TEXT_MAX 256
// More than the index of a cache with one entry takes.
#define ENTRY_INDEX_MIN (4 * PAGED_PAGE)
// A write that adds less than this is served by a few evictions.
#define LARGE_GROWTH (16 * KIB)

// One try at a change, under the lock.
struct attempt {
    struct hold hold;
    const struct cache_change *change;
    struct cache_item *item;
    uint64_t hash;
    slot_id id;         // the live entry, or 0
    struct slot *slot;  // the same, or NULL
    size_t room_needed; // the new entry's cost, when the cache was too full for it
    size_t growth;      // with room_needed: how much of that is new
    size_t claimed;     // added to the cache's bytes, for the next try
};

static struct cache_expiry new_expiry(const struct attempt *attempt)
{
    const struct cache_change *change = attempt->change;
    if (change->replayed)
        return *change->replayed;
    struct cache_expiry old =
        attempt->slot ? shard_expiry(attempt->slot) : (struct cache_expiry){0};
    bool keeps_all = change->action == CACHE_INCREMENT && attempt->slot;
    uint64_t ttl_deadline = old.ttl_deadline, idle_ms = old.idle_ms;
    if (!keeps_all && change->ttl_ms != CACHE_KEEP)
        ttl_deadline = change->ttl_ms ? hold_start_time(&attempt->hold) + change->ttl_ms : 0;
    if (!keeps_all && change->idle_ms != CACHE_KEEP)
        idle_ms = change->idle_ms;
    return shard_expiry_from_now(&attempt->hold, ttl_deadline, idle_ms);
}

static enum cache_status prepare(struct attempt *attempt, const struct cache_record *record,
                                 size_t cost, size_t old_cost)
{
    struct hold *hold = &attempt->hold;
    const struct slot *slot = attempt->slot;
    bool gains_deadline = record->expiry.deadline && !(slot && slot->deadline);
    if (!table_reserve(&hold->shard->entries, !slot, gains_deadline))
        return CACHE_NO_MEMORY;
    if (!shard_charge(hold, !slot, (ptrdiff_t)(cost - old_cost))) {
        attempt->room_needed = cost;
        attempt->growth = cost - MIN(cost, old_cost);
        return CACHE_NO_MEMORY;
    }
    if (!shard_commit(hold, record))
        return CACHE_NOT_RECORDED;
    if (hold->cache->commit)
        hold->signals |= 1U << CACHE_COMMITTED;
    return CACHE_OK;
}

static void fill_slot(struct slot *slot, struct entry *entry, struct sliding *sliding)
{
    if (slot->is_sliding)
        free(slot->sliding);
    slot->is_sliding = sliding != NULL;
    if (sliding)
        slot->sliding = sliding;
    else
        slot->entry = entry;
}

// Makes `entry` the key's entry, with a new expiry. It may be the one that is there already.
static enum cache_status install(struct attempt *attempt, struct entry *entry)
{
    struct hold *hold = &attempt->hold;
    struct shard *shard = hold->shard;
    struct entry *old = attempt->slot ? slot_entry(attempt->slot) : NULL;
    struct cache_record record = {
        .kind = entry == old ? CACHE_RECORD_TOUCH : CACHE_RECORD_STORE,
        .entry = entry,
        .expiry = new_expiry(attempt),
    };
    struct sliding *sliding = NULL;
    if (record.expiry.idle_ms) {
        sliding = malloc(sizeof *sliding);
        if (!sliding)
            return CACHE_NO_MEMORY;
        *sliding = (struct sliding){entry, record.expiry.ttl_deadline, record.expiry.idle_ms,
                                    attempt->change->replayed ? 0 : hold->now};
    }
    if (entry != old && !attempt->change->replayed)
        entry->stamp = shard_new_stamp(shard);

    size_t cost = shard_cost(hold->cache, entry, sliding);
    size_t old_cost = old ? shard_cost(hold->cache, old, attempt->slot->is_sliding) : 0;
    hold->changed = true;
    enum cache_status status = prepare(attempt, &record, cost, old_cost);
    if (status != CACHE_OK) {
        free(sliding);
        table_trim(&shard->entries, 0);
        return status;
    }

    slot_id id = attempt->id;
    if (id) {
        hold->cache->policy->used(&shard->order, id);
    } else {
        id = table_insert(&shard->entries, entry, attempt->hash);
        hold->cache->policy->added(&shard->order, id, attempt->hash);
    }
    struct slot *slot = table_slot(&shard->entries, id);
    fill_slot(slot, entry, sliding);
    table_set_deadline(&shard->entries, id, record.expiry.deadline);
    shard->entry_bytes += cost - old_cost;
    if (entry != old) {
        shard->puts += !attempt->change->replayed;
        shard->stored_bytes += cost;
        shard->removed_bytes += old_cost;
        if (old)
            shard_drop(hold, old);
    }
    *attempt->item = shard_item(hold, slot);
    return old ? CACHE_OK : CACHE_CREATED;
}

static bool succeeded(enum cache_status status)
{
    return status == CACHE_OK || status == CACHE_CREATED;
}

static enum cache_status increment(struct attempt *attempt)
{
    int64_t number = 0;
    struct labels labels = {.content_type = TEXT("text/plain; charset=utf-8")};
    if (attempt->slot) {
        const struct entry *old = slot_entry(attempt->slot);
        if (old->value_length > COUNTER_TEXT_MAX || !units_parse_signed(entry_value(old), &number))
            return CACHE_NOT_A_NUMBER;
        labels = entry_labels(old);
    }
    if (__builtin_add_overflow(number, attempt->change->amount, &number))
        return CACHE_OVERFLOW;

    char digits[UNITS_TEXT_MAX];
    struct text value = {digits, units_format_signed(digits, number)};
    struct entry *entry = entry_create(attempt->change->key, labels, value);
    enum cache_status status = entry ? install(attempt, entry) : CACHE_NO_MEMORY;
    if (succeeded(status))
        attempt->item->entry = entry_retain(entry);
    else
        free(entry);
    return status;
}

static enum cache_status delete_entry(struct attempt *attempt)
{
    if (!attempt->slot)
        return CACHE_NOT_FOUND;
    struct entry *entry = slot_entry(attempt->slot);
    struct cache_item item = shard_item(&attempt->hold, attempt->slot);
    if (!shard_remove(&attempt->hold, attempt->id, CACHE_DELETED))
        return CACHE_NOT_RECORDED;
    if (attempt->change->action == CACHE_TAKE) {
        item.entry = entry_retain(entry);
        attempt->hold.shard->hits++;
    }
    *attempt->item = item;
    return CACHE_OK;
}

static enum cache_status act(struct attempt *attempt)
{
    const struct cache_change *change = attempt->change;
    enum cache_action action = change->action;
    if (!attempt->slot &&
        (action == CACHE_REPLACE || action == CACHE_TOUCH || action == CACHE_TAKE)) {
        attempt->hold.shard->misses += action == CACHE_TAKE;
        return CACHE_NOT_FOUND;
    }
    struct entry *old = attempt->slot ? slot_entry(attempt->slot) : NULL;
    if (change->precondition && !change->precondition(change->context, old ? old->stamp : 0))
        return CACHE_PRECONDITION_FAILED;

    switch (action) {
    case CACHE_STORE:
    case CACHE_REPLACE:
        return install(attempt, change->entry);
    case CACHE_TOUCH:
        return install(attempt, old);
    case CACHE_INCREMENT:
        return increment(attempt);
    case CACHE_DELETE:
    case CACHE_TAKE:
        break;
    }
    return delete_entry(attempt);
}

static enum cache_status try_change(struct attempt *attempt)
{
    struct hold *hold = &attempt->hold;
    const struct cache_change *change = attempt->change;
    struct table *entries = &hold->shard->entries;
    attempt->id = change->replayed ? table_find(entries, change->key, attempt->hash)
                                   : shard_find_live(hold, change->key, attempt->hash);
    attempt->slot = attempt->id ? table_slot(entries, attempt->id) : NULL;
    attempt->room_needed = 0;

    slot_id lease = lease_find_live(hold, change->key, attempt->hash);
    if (change->lease && !lease_has_token(hold->shard, lease, change->lease))
        return CACHE_LEASE_LOST;
    enum cache_status status = act(attempt);
    // Deleting a key that is not there still says that what the holder is loading may be stale.
    bool deletes = change->action == CACHE_DELETE || change->action == CACHE_TAKE;
    if (lease && (succeeded(status) || (deletes && status == CACHE_NOT_FOUND)))
        lease_remove(hold, lease);
    return status;
}

// Evicts for a large write, and takes the room as it comes free: left lying, it would go to small
// writes for as long as they kept coming. Keeps all of it or none, so writers cannot deadlock.
static enum cache_status claim_room(struct cache *cache, struct attempt *attempt)
{
    enum cache_status status = CACHE_OK;
    while (status == CACHE_OK && attempt->claimed < attempt->growth) {
        size_t used = cache->bytes, ceiling = cache->ceiling;
        size_t part = MIN(attempt->growth - attempt->claimed, ceiling - MIN(used, ceiling));
        if (part == 0)
            status = reclaim_one(cache, attempt->change);
        else if (atomic_compare_exchange_weak(&cache->bytes, &used, used + part))
            attempt->claimed += part;
    }
    if (status != CACHE_OK) {
        cache->bytes -= attempt->claimed;
        attempt->claimed = 0;
    }
    return status;
}

// From here on the claim is the shard's, and the end of the hold gives back what is not used.
static void hand_claim_to_shard(struct attempt *attempt)
{
    attempt->hold.shard->charged_bytes += attempt->claimed;
    attempt->hold.changed = true;
    attempt->claimed = 0;
}

// CACHE_OK when the change is worth another try.
static enum cache_status make_room(struct cache *cache, struct attempt *attempt)
{
    if (attempt->room_needed + ENTRY_INDEX_MIN > cache->ceiling)
        return CACHE_NO_MEMORY; // emptying the cache would not help
    enum cache_status status = reclaim_one(cache, attempt->change);
    if (status == CACHE_OK && attempt->growth >= LARGE_GROWTH)
        status = claim_room(cache, attempt);
    if (status != CACHE_NOT_FOUND)
        return status;
    // Nothing to evict: the room is reserved by a writer that has not finished, or free by now.
    sched_yield();
    return CACHE_OK;
}

enum cache_status cache_apply(struct cache *cache, const struct cache_change *change,
                              struct cache_item *item)
{
    struct attempt attempt; // not cleared: most of a hold is seldom used
    attempt.change = change;
    attempt.item = item;
    attempt.claimed = 0;
    attempt.hash = table_hash(&cache->secret, change->key);
    *item = (struct cache_item){0};

    enum cache_status status;
    for (;;) {
        hold_begin(&attempt.hold, cache, shard_index(cache, attempt.hash));
        if (attempt.claimed)
            hand_claim_to_shard(&attempt);
        status = try_change(&attempt);
        hold_end(&attempt.hold);
        if (!attempt.room_needed)
            break;
        status = make_room(cache, &attempt);
        if (status != CACHE_OK)
            break;
    }
    if (!succeeded(status))
        free(change->entry);
    return status;
}
