// Putting an entry in place: get all that it needs, record it, then link it in with nothing left
// that can fail.
#include <stdatomic.h>

#include "service/base/clock.h"
#include "service/cache/shard.h"

// Tries that one call makes, when others keep taking the room that it has made.
#define TRIES_PER_CALL 4
#define PIN_IF_ROOM_VALUE_MAX KIB

// What one install has got so far.
struct grant {
    struct plan plan;
    size_t cost, old_cost;
    bool is_touch; // it keeps its key, labels and value
    bool reuses_block;
    bool has_entry;                   // in `size`
    size_t pinned_size, pinned_bytes; // added to those totals
    uint16_t queue_number;
    entry_id id;
};

static bool add_within(_Atomic size_t *total, size_t amount, size_t limit)
{
    size_t before = *total;
    do {
        if (amount && before + amount > limit)
            return false;
    } while (amount && !atomic_compare_exchange_weak(total, &before, before + amount));
    return true;
}

static bool reserve_pinned(struct attempt *attempt, struct grant *grant, bool was_pinned)
{
    struct cache *cache = attempt->hold.cache;
    // Whether the share is kept is judged at the end of a replay.
    struct cache_goal share = attempt->hold.phase == CACHE_REPLAYING
                                  ? (struct cache_goal){SIZE_MAX, SIZE_MAX}
                                  : cache_pinned_share(cache);
    size_t bytes = grant->cost - (was_pinned ? MIN(grant->old_cost, grant->cost) : 0);
    if (!add_within(&cache->pinned_size, !was_pinned, share.size))
        return false;
    if (!add_within(&cache->pinned_bytes, bytes, share.bytes)) {
        cache->pinned_size -= !was_pinned;
        return false;
    }
    grant->pinned_size = !was_pinned;
    grant->pinned_bytes = bytes;
    return true;
}

static bool may_pin_unasked(const struct attempt *attempt, const struct item *item)
{
    const struct cache *cache = attempt->hold.cache;
    const struct cache_options *limits = &cache->options;
    return attempt->change->pins_if_room && !attempt->id && item->settings.deadline &&
           item->value.length <= PIN_IF_ROOM_VALUE_MAX &&
           cache->pinned_bytes < limits->max_memory / 4 &&
           (!limits->max_entries || cache->pinned_size * 4 < limits->max_entries);
}

static enum cache_status reserve_room(struct attempt *attempt, struct grant *grant, bool is_pinned)
{
    struct hold *hold = &attempt->hold;
    struct cache *cache = hold->cache;
    bool was_pinned = attempt->id && entry_is_pinned(hold_entry(hold, attempt->id));
    size_t growth = grant->cost - MIN(grant->cost, grant->old_cost);
    size_t others_pinned = cache->pinned_bytes - grant->pinned_bytes - was_pinned * grant->old_cost;
    if (growth && others_pinned + grant->cost > cache->bytes_limit) {
        if (hold->phase != CACHE_REPLAYING || !is_pinned)
            return CACHE_NO_ROOM; // evicting all else would not help
        // A replay drops nothing that is pinned, and later records may remove it.
        cache->bytes += growth - MIN(growth, attempt->change->claimed_bytes);
        attempt->change->claimed_bytes = MAX(growth, attempt->change->claimed_bytes);
    }

    size_t size_limit = cache->size_limit;
    grant->has_entry = !attempt->id && add_within(&cache->size, 1, size_limit);
    if (!attempt->id && cache->size >= size_limit)
        hold->signals |= 1U << CACHE_ENTRIES_FULL;
    attempt->shortage = (struct shortage){!attempt->id && !grant->has_entry, growth, grant->cost};
    bool must_pack = !grant->reuses_block && attempt->change->packed_bytes < grant->cost &&
                     pack_is_urgent(cache);
    if (attempt->shortage.lacks_entry || !claim_bytes(cache, attempt->change, growth) || must_pack)
        return CACHE_AGAIN;
    return CACHE_OK;
}

static enum cache_status acquire(struct attempt *attempt, struct item *item, struct grant *grant)
{
    struct hold *hold = &attempt->hold;
    struct settings *settings = &item->settings;
    const struct entry *old = attempt->id ? hold_entry(hold, attempt->id) : NULL;
    if (settings->is_pinned && !reserve_pinned(attempt, grant, old && entry_is_pinned(old)))
        return CACHE_NO_ROOM;
    if (!settings->is_pinned && may_pin_unasked(attempt, item))
        settings->is_pinned = reserve_pinned(attempt, grant, false);

    // Before any room is made, so that nothing is evicted for a queue that is refused.
    enum cache_status status = item_has_queue(item)
                                   ? queues_schedule(hold, settings->queue, &grant->queue_number)
                                   : CACHE_OK;
    if (status == CACHE_OK)
        status = reserve_room(attempt, grant, settings->is_pinned);
    if (status != CACHE_OK)
        return status;

    struct table *entries = &hold->shard->entries;
    struct heap *heap = &hold->shard->heaps[settings->is_pinned ? HEAP_PINNED : HEAP_EVICTABLE];
    if (!table_reserve(entries, entries->count + !old) ||
        (settings->deadline && !array_reserve(&heap->ids, heap->count + 1)))
        return CACHE_NO_MEMORY;
    grant->id = grant->reuses_block
                    ? attempt->id
                    : slabs_take(&hold->cache->slabs, slabs_class_for(grant->plan.block_size));
    return grant->id ? CACHE_OK : CACHE_NO_MEMORY;
}

// The change keeps the bytes that it has claimed, for its next try.
static void give_back(struct attempt *attempt, const struct grant *grant)
{
    struct cache *cache = attempt->hold.cache;
    cache->size -= grant->has_entry;
    cache->pinned_size -= grant->pinned_size;
    cache->pinned_bytes -= grant->pinned_bytes;
    if (grant->queue_number)
        queues_unschedule(&attempt->hold, grant->queue_number);
    if (grant->id && !grant->reuses_block)
        slabs_free(&cache->slabs, grant->id);
}

// A small value is overwritten where it lies, which spares the table, the heap and the slabs. That
// comes after it is recorded, so it must be one that the recorder copies.
static bool can_reuse_block(const struct attempt *attempt, const struct item *item,
                            const struct grant *grant)
{
    const struct entry *old = hold_entry(&attempt->hold, attempt->id);
    if (old->has_sliding != grant->plan.has_sliding || old->has_timer != grant->plan.has_timer)
        return false;
    return grant->is_touch || (item->value.length <= RECORD_COPY_MAX &&
                               entry_references(old) == 1 && !entry_large(old) &&
                               slabs_class_of(&attempt->hold.cache->slabs, attempt->id) ==
                                   slabs_class_for(grant->plan.block_size));
}

// A touch that changes the pin or the queue is recorded whole. Then a replay that has dropped the
// entry for lack of room still gets it back.
static enum cache_status record(struct attempt *attempt, const struct item *item,
                                const struct grant *grant)
{
    struct hold *hold = &attempt->hold;
    if (!hold->cache->recorder.record)
        return CACHE_OK;
    struct item old, stored = *item;
    if (item->value.length > RECORD_COPY_MAX) {
        stored.value = entry_value(hold_entry(hold, grant->id));
        stored.reference = grant->id;
    }
    struct record record = {RECORD_STORE, NEED_GROWTH, &stored, .overwrites = attempt->id != 0};
    if (attempt->id) {
        hold_describe(hold, attempt->id, &old);
        bool only_deadlines = grant->is_touch &&
                              old.settings.is_pinned == item->settings.is_pinned &&
                              strcmp(old.settings.queue, item->settings.queue) == 0;
        record.kind = only_deadlines ? RECORD_TOUCH : RECORD_STORE;
        record.outdated = only_deadlines ? NULL : &old;
    }
    return hold_record(hold, &record);
}

static void link_new(struct attempt *attempt, entry_id id)
{
    struct hold *hold = &attempt->hold;
    struct entry *entry = hold_entry(hold, id);
    entry->deadline = 0;
    entry->fifo = ENTRY_PINNED; // in no queue yet
    entry->frequency = 0;
    table_insert(&hold->shard->entries, id, attempt->hash);
    hold_set_owner(hold, id, owner_for(hold, &hold->shard->entries));
}

static void set_pin_and_deadline(struct attempt *attempt, entry_id id,
                                 const struct settings *settings)
{
    struct hold *hold = &attempt->hold;
    struct order *order = &hold->shard->order;
    struct entry *entry = hold_entry(hold, id);
    if (entry_is_pinned(entry) != settings->is_pinned) {
        heap_set_deadline(hold_heap_of(hold, entry), id, 0);
        if (settings->is_pinned) {
            order_remove(order, id);
            entry->fifo = ENTRY_PINNED;
        } else {
            hold->cache->policy->added(order, id, attempt->hash);
        }
    } else if (!settings->is_pinned) {
        hold->cache->policy->used(order, id);
    }
    heap_set_deadline(hold_heap_of(hold, entry), id, settings->deadline);
}

// Ends the old entry's claims on the totals and on its queue.
static void settle_old(struct attempt *attempt, const struct grant *grant, bool is_pinned)
{
    struct hold *hold = &attempt->hold;
    const struct entry *old = hold_entry(hold, attempt->id);
    size_t shrinkage = grant->old_cost - MIN(grant->old_cost, grant->cost);
    hold->freed_bytes += shrinkage;
    if (entry_is_pinned(old)) {
        hold->cache->pinned_size -= !is_pinned;
        hold->cache->pinned_bytes -= is_pinned ? shrinkage : grant->old_cost;
    }
    const struct timer *timer = entry_timer(old);
    if (timer)
        queues_unschedule(hold, timer->queue_number);
}

static void link_in(struct attempt *attempt, const struct item *item, const struct grant *grant)
{
    struct hold *hold = &attempt->hold;
    struct change *change = attempt->change;
    struct entry *entry = hold_entry(hold, grant->id);
    change->claimed_bytes -= grant->cost - MIN(grant->cost, grant->old_cost);
    if (attempt->id)
        settle_old(attempt, grant, item->settings.is_pinned);

    if (!attempt->id)
        link_new(attempt, grant->id);
    else if (!grant->reuses_block)
        shard_replace(hold, &hold->shard->entries,
                      hold_heap_of(hold, hold_entry(hold, attempt->id)), attempt->id, grant->id);
    else if (!grant->is_touch)
        entry_write(entry, grant->plan, item, (struct extent){0});
    if (grant->plan.extent_size && !grant->is_touch)
        change->body = (struct buffer){0}; // its extent is the entry's now

    bool is_replay = hold->phase == CACHE_REPLAYING;
    entry->colour = hold->cache->sweep.colour;
    entry_write_settings(entry, &item->settings, grant->queue_number, is_replay ? 0 : hold->now);
    set_pin_and_deadline(attempt, grant->id, &item->settings);
    hold->shard->puts += !grant->is_touch && !is_replay;
    hold->changed = true;
}

enum cache_status install(struct attempt *attempt, struct item *item)
{
    struct hold *hold = &attempt->hold;
    struct grant grant = {.plan = entry_plan(item)};
    grant.cost = cost_of_plan(hold->cache, grant.plan);
    if (attempt->id) {
        grant.old_cost = cost_of_entry(hold->cache, attempt->id);
        grant.is_touch = item->stamp == hold_entry(hold, attempt->id)->stamp;
        grant.reuses_block = can_reuse_block(attempt, item, &grant);
    }
    enum cache_status status = acquire(attempt, item, &grant);
    if (status == CACHE_OK) {
        if (!grant.reuses_block)
            entry_write(hold_entry(hold, grant.id), grant.plan, item,
                        buffer_extent(&attempt->change->body));
        status = record(attempt, item, &grant);
    }
    if (status != CACHE_OK) {
        give_back(attempt, &grant);
        return status;
    }
    link_in(attempt, item, &grant);
    bool is_new = !attempt->id;
    attempt->id = grant.id;
    return is_new ? CACHE_CREATED : CACHE_OK;
}

bool cache_prepare_value(struct change *change)
{
    struct text *value = &change->item.value;
    if (value->length <= ENTRY_INLINE_MAX)
        return true;
    if (change->body.data != value->data) {
        struct buffer copy = {0};
        if (!buffer_resize(&copy, value->length))
            return false;
        buffer_append(&copy, *value);
        buffer_free(&change->body);
        change->body = copy;
        value->data = copy.data;
    }
    return buffer_resize(&change->body, value->length);
}

void cache_abandon(struct cache *cache, struct change *change)
{
    if (change->claimed_bytes)
        cache->bytes -= change->claimed_bytes;
    change->claimed_bytes = 0;
    if (change->body.data)
        buffer_free(&change->body);
}

enum cache_status attempt_change(struct cache *cache, struct change *change, struct waiter *waiter,
                                 enum cache_status (*act)(struct attempt *, void *), void *context)
{
    struct attempt attempt; // not cleared: most of a hold is seldom used
    attempt.change = change;
    attempt.hash = table_hash(&cache->secret, change->item.key);
    enum cache_status status = cache_prepare_value(change) ? CACHE_OK : CACHE_NO_MEMORY;
    for (int tries = 0; status == CACHE_OK; tries++) {
        if (tries == TRIES_PER_CALL)
            return CACHE_AGAIN;
        hold_begin(&attempt.hold, cache, shard_index(cache, attempt.hash), clock_now_us());
        attempt.hold.waiter = waiter;
        status = act(&attempt, context);
        hold_end(&attempt.hold);
        if (status != CACHE_AGAIN)
            break;
        status = make_room(cache, change, attempt.shortage, waiter);
    }
    if (status != CACHE_AGAIN && status != CACHE_BEHIND)
        cache_abandon(cache, change);
    return status;
}
