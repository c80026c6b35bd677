// The tasks of the embedded store. Each is a step of the cache, until that has finished. One that
// may have changed something then waits for the journal.
#include "service/base/clock.h"
#include "service/store/embedded.h"

// Values that one step copies, whatever their number.
#define WRITTEN_BYTES_PER_STEP (256 * KIB)

typedef enum cache_status task_step(struct embedded *embedded, struct task *task);

static enum cache_status read_keys(struct embedded *embedded, struct task *task)
{
    struct reading *reading = &task->reading;
    size_t end = MIN(reading->done + CACHE_KEYS_AT_ONCE, reading->count);
    if (!cache_read(embedded->cache, reading->keys + reading->done, end - reading->done,
                    reading->is_use, reading->items + reading->done))
        return CACHE_NO_MEMORY;
    for (; reading->done < end; reading->done++) {
        const struct item *item = &reading->items[reading->done];
        reading->bytes += item->stamp ? item->key.length + item->value.length : 0;
    }
    return end < reading->count && reading->bytes <= reading->max_bytes ? CACHE_AGAIN : CACHE_OK;
}

static enum cache_status write_changes(struct embedded *embedded, struct task *task)
{
    struct writing *writing = &task->writing;
    struct text keys[CACHE_KEYS_AT_ONCE];
    size_t count = MIN(writing->count - writing->done, COUNT_OF(keys)), bytes = 0;
    for (size_t i = 0; i < count; i++)
        keys[i] = writing->changes[writing->done + i].item.key;
    if (count > 1)
        cache_prefetch(embedded->cache, keys, count);
    enum cache_status status = CACHE_OK;
    for (; count && bytes < WRITTEN_BYTES_PER_STEP; count--, writing->done++) {
        struct change *change = &writing->changes[writing->done];
        status = cache_apply(embedded->cache, change, task->waiter, &writing->outcome);
        if (!cache_succeeded(status) &&
            !(status == CACHE_NOT_FOUND && change->action == CACHE_DELETE))
            return status;
        writing->applied += cache_succeeded(status);
        bytes += MIN(change->item.value.length, 64 * KIB);
    }
    return writing->done < writing->count ? CACHE_AGAIN : status;
}

static enum cache_status get_or_lease(struct embedded *embedded, struct task *task)
{
    struct leasing *leasing = &task->leasing;
    enum cache_status status =
        cache_get_or_lease(embedded->cache, &leasing->lease, task->waiter, &leasing->item);
    if (status == CACHE_LEASE_BUSY)
        task->wake_at = leasing->lease.deadline;
    return status;
}

static enum cache_status give_up_lease(struct embedded *embedded, struct task *task)
{
    return cache_give_up_lease(embedded->cache, task->giving_up.key, task->giving_up.token);
}

static void show_listed(void *context, const struct item *item)
{
    struct listing *listing = context;
    listing->count++;
    listing->key_bytes += item->key.length;
    listing->visit(listing->context, item);
}

// A page is full only once one more key has been seen, so the last page has no cursor.
static enum cache_status list_keys(struct embedded *embedded, struct task *task)
{
    struct listing *listing = &task->listing;
    if (!listing->resumes)
        listing->cursor = (struct position){embedded->epoch, CACHE_WALK_START};
    if (listing->cursor.epoch != embedded->epoch)
        return CACHE_STALE_CURSOR;
    listing->resumes = true;
    size_t fitting = (listing->max_key_bytes - listing->key_bytes) / ITEM_KEY_MAX;
    size_t most = MIN(listing->limit - listing->count, fitting);
    bool has_stopped = !cache_walk(embedded->cache, &listing->cursor.number, listing->prefix, most,
                                   show_listed, listing);
    listing->has_more = has_stopped && (most == 0 || listing->count == listing->limit);
    return listing->has_more || listing->cursor.number == CACHE_WALK_END ? CACHE_OK : CACHE_AGAIN;
}

static enum cache_status purge(struct embedded *embedded, struct task *task)
{
    return cache_purge(embedded->cache, &task->purge, task->waiter);
}

static enum cache_status claim(struct embedded *embedded, struct task *task)
{
    return cache_claim(embedded->cache, &task->claim, task->waiter);
}

static enum cache_status settle(struct embedded *embedded, struct task *task)
{
    return cache_settle(embedded->cache, &task->settlement, task->waiter);
}

static enum cache_status drop_jobs(struct embedded *embedded, struct task *task)
{
    return cache_drop_jobs(embedded->cache, &task->dropping, task->waiter);
}

static enum cache_status list_queues(struct embedded *embedded, struct task *task)
{
    const struct queue_listing *listing = &task->queue_listing;
    cache_each_queue(embedded->cache, listing->name, listing->visit, listing->context);
    return CACHE_OK;
}

struct follower {
    const struct embedded *embedded;
    struct following *following;
};

static void note_position(struct follower follower)
{
    struct event_id id =
        event_id_of(&follower.embedded->event_ids, follower.following->subscription.position);
    follower.following->position = (struct position){id.halves[0], id.halves[1]};
}

static void show_event(void *context, const struct event *event)
{
    const struct follower *follower = context;
    note_position(*follower);
    follower->following->visit(follower->following->context, event);
}

static enum cache_status open_subscription(struct embedded *embedded, struct following *following)
{
    struct event_id id = {{following->position.epoch, following->position.number}};
    uint64_t from = event_id_position(&embedded->event_ids, id);
    following->is_open = history_subscribe(embedded->history, &following->subscription,
                                           &following->filter, following->resumes ? &from : NULL);
    if (following->is_open && !following->resumes)
        note_position((struct follower){embedded, following});
    return following->is_open ? CACHE_OK : CACHE_NO_MEMORY;
}

static enum cache_status follow(struct embedded *embedded, struct task *task)
{
    struct following *following = &task->following;
    if (!following->is_open)
        return open_subscription(embedded, following);
    struct follower follower = {embedded, following};
    enum history_news news = history_read(embedded->history, &following->subscription, task->waiter,
                                          show_event, &follower);
    note_position(follower);
    return news == HISTORY_GAP ? CACHE_OK : news == HISTORY_MORE ? CACHE_AGAIN : CACHE_NOT_FOUND;
}

static struct monitor *monitor_named(struct embedded *embedded, enum monitor_name name)
{
    return name == MONITOR_TTL ? &embedded->ttl.monitor : &embedded->capacity.monitor;
}

static enum cache_status order_monitor(struct embedded *embedded, struct task *task)
{
    struct monitoring *monitoring = &task->monitoring;
    struct monitor *monitor = monitor_named(embedded, monitoring->name);
    // The size is within the limit by the time that the capacity monitor is said to be running.
    bool catches_up = monitoring->order == MONITOR_START && monitoring->name == MONITOR_CAPACITY &&
                      (monitoring->pass.quota ||
                       cache_usage(embedded->cache).size > embedded->capacity.limits.size);
    if ((monitoring->order == MONITOR_RUN || catches_up) &&
        monitor_process(monitor, &monitoring->pass))
        return CACHE_AGAIN;
    if (monitoring->order != MONITOR_RUN)
        monitor_set_running(monitor, monitoring->order == MONITOR_START);
    return CACHE_OK;
}

static void add_queue(void *context, const struct queue_figures *queue)
{
    struct store_figures *figures = context;
    figures->queue_count++;
    figures->queues.scheduled += queue->scheduled;
    figures->queues.ready += queue->ready;
    figures->queues.claimed += queue->claimed;
    figures->queues.oldest_ready_ms = MAX(figures->queues.oldest_ready_ms, queue->oldest_ready_ms);
}

static enum cache_status take_figures(struct embedded *embedded, struct task *task)
{
    struct store_figures *figures = &task->figures;
    figures->is_loading = !embedded->store.is_loaded;
    // Counting waits for each shard's lock, so the size then has no entry whose event is out.
    figures->counts = cache_counts(embedded->cache);
    figures->usage = cache_usage(embedded->cache);
    if (!figures->is_loading) {
        figures->events = history_usage(embedded->history);
        cache_each_queue(embedded->cache, NULL, add_queue, figures);
    }
    for (enum monitor_name name = 0; name < MONITORS; name++) {
        const struct monitor *monitor = monitor_named(embedded, name);
        // Nobody has stopped one that has yet to start.
        figures->monitors[name].is_running = figures->is_loading || monitor_is_running(monitor);
        figures->monitors[name].runs = monitor->runs;
    }
    figures->lag = &embedded->ttl.lag;
    figures->has_journal = embedded->journal != NULL;
    if (embedded->journal)
        figures->journal = journal_usage(embedded->journal);
    return CACHE_OK;
}

static task_step *const steps[TASK_KINDS] = {
    [TASK_READ] = read_keys,       [TASK_WRITE] = write_changes,
    [TASK_LEASE] = get_or_lease,   [TASK_GIVE_UP] = give_up_lease,
    [TASK_LIST] = list_keys,       [TASK_PURGE] = purge,
    [TASK_CLAIM] = claim,          [TASK_SETTLE] = settle,
    [TASK_DROP_JOBS] = drop_jobs,  [TASK_LIST_QUEUES] = list_queues,
    [TASK_FOLLOW] = follow,        [TASK_MONITOR] = order_monitor,
    [TASK_FIGURES] = take_figures,
};

// A read moves the deadline of an idle entry. A timer's must not move back in a crash, or its job
// would come early.
static enum commitment commitment_of_reads(const struct item *items, size_t count)
{
    enum commitment most = COMMIT_NOT;
    for (const struct item *item = items; item < items + count; item++)
        if (item->stamp && item->settings.idle_ms)
            most = MAX(most, item_has_queue(item) ? COMMIT_IF_ABLE : COMMIT_IF_PROMPT);
    return most;
}

// A delete that finds nothing waits too: the removal that it relies on may not be written yet.
static enum commitment commitment_of(const struct task *task)
{
    switch (task->kind) {
    case TASK_READ:
        return commitment_of_reads(task->reading.items, task->reading.is_use * task->reading.done);
    case TASK_LEASE:
        return commitment_of_reads(&task->leasing.item, 1);
    case TASK_WRITE:
        return task->writing.done ? COMMIT_OR_FAIL : COMMIT_NOT;
    case TASK_CLAIM:
        return task->claim.count ? COMMIT_OR_FAIL : COMMIT_NOT;
    case TASK_PURGE:
    case TASK_SETTLE:
    case TASK_DROP_JOBS:
        return COMMIT_OR_FAIL;
    default:
        return COMMIT_NOT;
    }
}

static bool waits_for_others(const struct task *task)
{
    return (task->kind == TASK_LEASE && task->status == CACHE_LEASE_BUSY) ||
           ((task->kind == TASK_CLAIM || task->kind == TASK_FOLLOW) &&
            task->status == CACHE_NOT_FOUND);
}

static enum progress commit(struct embedded *embedded, struct task *task)
{
    enum cache_status status = journal_await(embedded->journal, task->mark, task->waiter);
    if (status == CACHE_BEHIND && task->commitment == COMMIT_IF_PROMPT) {
        task->wake_at = journal_late_at(embedded->journal);
        return clock_now_ms() < task->wake_at ? TASK_AWAITS : TASK_DONE;
    }
    if (status == CACHE_NOT_DURABLE && task->commitment == COMMIT_OR_FAIL &&
        (cache_succeeded(task->status) || task->status == CACHE_NOT_FOUND))
        task->status = status;
    return status == CACHE_BEHIND ? TASK_AWAITS : TASK_DONE;
}

enum progress embedded_step(struct store *store, struct task *task)
{
    struct embedded *embedded = embedded_of(store);
    task->wake_at = CLOCK_NEVER;
    if (task->commitment)
        return commit(embedded, task);
    task->status = steps[task->kind](embedded, task);
    if (task->status == CACHE_AGAIN)
        return TASK_GOES_ON;
    if (task->status == CACHE_BEHIND)
        return TASK_AWAITS;
    if (waits_for_others(task) &&
        (task->kind == TASK_FOLLOW || clock_now_ms() < task->waits_until)) {
        task->wake_at = MIN(task->wake_at, task->waits_until);
        return TASK_WAITS;
    }
    if (!embedded->journal || !(task->commitment = commitment_of(task)))
        return TASK_DONE;
    task->mark = journal_mark(embedded->journal);
    return commit(embedded, task);
}

static void release_items(struct cache *cache, const struct item *items, size_t count)
{
    for (size_t i = 0; i < count; i++)
        cache_release(cache, items[i].reference);
}

void embedded_end(struct store *store, struct task *task)
{
    struct embedded *embedded = embedded_of(store);
    struct cache *cache = embedded->cache;
    switch (task->kind) {
    case TASK_READ:
        release_items(cache, task->reading.items, task->reading.done);
        break;
    case TASK_WRITE:
        release_items(cache, &task->writing.outcome.item, 1);
        for (size_t i = task->writing.done; i < task->writing.count; i++)
            cache_abandon(cache, &task->writing.changes[i]);
        break;
    case TASK_LEASE:
        release_items(cache, &task->leasing.item, 1);
        break;
    case TASK_PURGE:
        cache_abandon_purge(cache, &task->purge);
        break;
    case TASK_CLAIM:
        cache_end_claim(cache, &task->claim);
        release_items(cache, claim_jobs(&task->claim), task->claim.count);
        buffer_free(&task->claim.jobs);
        break;
    case TASK_FOLLOW:
        if (task->following.is_open)
            history_unsubscribe(embedded->history, &task->following.subscription);
        break;
    default:
        break;
    }
}
