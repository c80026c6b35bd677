// What each kind of change asks for, given the entry that is there.
#include "service/cache/shard.h"

static bool only_looks(const struct change *change)
{
    return change->action == CACHE_LIMIT && change->rate.cost == 0;
}

// `old` is NULL for a key that is absent.
static enum cache_status work_out_settings(const struct attempt *attempt, const struct item *old,
                                           struct settings *settings)
{
    const struct change *change = attempt->change;
    unsigned keeps = old ? change->keeps : 0;
    if (old && change->action == CACHE_INCREMENT && old->settings.deadline)
        keeps |= KEEP_DEADLINE | KEEP_IDLE;

    if (keeps & KEEP_DEADLINE)
        settings->fixed_deadline = old->settings.fixed_deadline;
    else if (!settings->fixed_deadline && settings->ttl_ms)
        settings->fixed_deadline = hold_start_time(&attempt->hold) + settings->ttl_ms;
    if (keeps & KEEP_IDLE)
        settings->idle_ms = old->settings.idle_ms;
    settings->deadline = shard_deadline_for(&attempt->hold, settings);

    bool names_queue = settings->queue[0];
    if (keeps & KEEP_QUEUE)
        memcpy(settings->queue, old->settings.queue, sizeof settings->queue);
    if (keeps & KEEP_PIN)
        settings->is_pinned = old->settings.is_pinned;
    settings->is_pinned |= names_queue;
    return settings->queue[0] && !(settings->deadline && settings->is_pinned) ? CACHE_BAD_TIMER
                                                                              : CACHE_OK;
}

static enum cache_status write_entry(struct attempt *attempt, const struct item *old,
                                     struct cache_outcome *outcome)
{
    struct hold *hold = &attempt->hold;
    const struct change *change = attempt->change;
    struct item item = change->item;
    char digits[32];
    enum cache_status status = CACHE_OK;
    if (change->action == CACHE_INCREMENT) {
        status = counter_add(old, change->counting, &item, digits, outcome);
    } else if (change->action == CACHE_LIMIT) {
        status = limiter_decide(old, change->rate, hold->now_us, &item, digits, outcome);
        // A limiter that is refusing must not be the next to be evicted.
        if (status == CACHE_RATE_LIMITED && old)
            shard_use(hold, attempt->id);
        if (only_looks(change))
            return status;
    } else if (change->action == CACHE_TOUCH) {
        item.value = old->value;
        item.labels = old->labels;
    }
    if (status == CACHE_OK)
        status = work_out_settings(attempt, old, &item.settings);
    if (status != CACHE_OK)
        return status;
    if (item_has_queue(&item) && item.value.length > TIMER_VALUE_MAX)
        return CACHE_TIMER_TOO_LARGE;

    item.stamp = change->action == CACHE_TOUCH ? old->stamp : hold_new_stamp(hold);
    status = install(attempt, &item);
    if (cache_succeeded(status))
        hold_describe(hold, attempt->id, &outcome->item);
    return status;
}

static enum cache_status delete_entry(struct attempt *attempt, struct cache_outcome *outcome)
{
    struct hold *hold = &attempt->hold;
    if (!attempt->id)
        return CACHE_NOT_FOUND;
    enum cache_status status = shard_remove(hold, attempt->id, CACHE_DELETED);
    if (status == CACHE_OK && attempt->change->action == CACHE_TAKE) {
        cache_retain(hold->cache, outcome->item.reference = attempt->id);
        hold->shard->hits++;
    }
    return status;
}

static enum cache_status act(struct attempt *attempt, struct cache_outcome *outcome)
{
    const struct change *change = attempt->change;
    enum cache_action action = change->action;
    if (!attempt->id &&
        (action == CACHE_REPLACE || action == CACHE_TOUCH || action == CACHE_TAKE)) {
        attempt->hold.shard->misses += action == CACHE_TAKE;
        return CACHE_NOT_FOUND;
    }
    if (!passes_if_match(&change->conditions, outcome->item.stamp) ||
        !passes_if_none_match(&change->conditions, outcome->item.stamp))
        return CACHE_PRECONDITION_FAILED;
    if (action == CACHE_DELETE || action == CACHE_TAKE)
        return delete_entry(attempt, outcome);
    return write_entry(attempt, attempt->id ? &outcome->item : NULL, outcome);
}

static enum cache_status try_change(struct attempt *attempt, void *context)
{
    struct cache_outcome *outcome = context;
    struct hold *hold = &attempt->hold;
    const struct change *change = attempt->change;
    attempt->id = shard_find_live(hold, change->item.key, attempt->hash);
    outcome->item.stamp = 0;
    if (attempt->id)
        hold_describe(hold, attempt->id, &outcome->item);

    entry_id lease = lease_find_live(hold, change->item.key, attempt->hash);
    if (change->lease && !(lease && hold_entry(hold, lease)->stamp == change->lease))
        return CACHE_LEASE_LOST;
    enum cache_status status = act(attempt, outcome);
    // Deleting a key that is not there still says that what the holder is loading may be stale.
    bool deletes = change->action == CACHE_DELETE || change->action == CACHE_TAKE;
    bool has_written = cache_succeeded(status) && !only_looks(change);
    if (lease && (has_written || (deletes && status == CACHE_NOT_FOUND)))
        lease_remove(hold, lease);
    return status;
}

enum cache_status cache_apply(struct cache *cache, struct change *change, struct waiter *waiter,
                              struct cache_outcome *outcome)
{
    outcome->item.stamp = outcome->item.reference = 0;
    outcome->item.settings.ttl_ms = 0;
    return attempt_change(cache, change, waiter, try_change, outcome);
}
