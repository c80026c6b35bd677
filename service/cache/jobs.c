// A job is the entry of a timer that has lapsed, in the same block, so that becoming one takes no
// memory and cannot fail. Its deadline is when it is ready. Until then it is in the heap of the
// jobs' shard, which the reaper watches, and from then on in its queue's.
#include "service/base/clock.h"
#include "service/cache/queue.h"
#include "service/cache/shard.h"

static struct queue *queue_of(const struct hold *jobs, const struct entry *job)
{
    return jobs->cache->queues.by_number[entry_timer(job)->queue_number];
}

static struct heap *claimed_heap(const struct hold *jobs)
{
    return &jobs->shard->heaps[HEAP_PINNED];
}

struct heap *jobs_heap_of(const struct hold *jobs, const struct entry *job)
{
    return entry_timer(job)->is_claimed ? claimed_heap(jobs) : &queue_of(jobs, job)->ready;
}

entry_id jobs_find(const struct hold *jobs, uint64_t stamp)
{
    struct text key = {(const char *)&stamp, sizeof stamp};
    return table_find(&jobs->shard->entries, key, table_hash(&jobs->cache->secret, key));
}

static void take_out(struct hold *jobs, entry_id id)
{
    const struct entry *job = hold_entry(jobs, id);
    heap_set_deadline(jobs_heap_of(jobs, job), id, 0);
    queue_of(jobs, job)->claimed -= entry_timer(job)->is_claimed;
    jobs->changed = true;
}

static void put_in(struct hold *jobs, entry_id id, uint64_t ready_at, bool is_claimed)
{
    const struct entry *job = hold_entry(jobs, id);
    struct queue *queue = queue_of(jobs, job);
    entry_timer(job)->is_claimed = is_claimed;
    queue->claimed += is_claimed;
    heap_set_deadline(jobs_heap_of(jobs, job), id, ready_at);
    if (!is_claimed)
        waitlist_wake_one(&queue->waiters);
}

void jobs_adopt(const struct hold *hold, entry_id id, uint64_t lapsed_at)
{
    struct hold jobs;
    hold_begin(&jobs, hold->cache, JOBS_SHARD, hold->now_us);
    struct table *table = &jobs.shard->entries;
    const struct entry *job = hold_entry(&jobs, id);
    entry_timer(job)->lapsed_at = lapsed_at;
    queue_of(&jobs, job)->scheduled--;
    table_insert(table, id, table_hash_of(table, id));
    hold_set_owner(&jobs, id, owner_for(&jobs, table));
    put_in(&jobs, id, lapsed_at, false);
    hold_end(&jobs);
}

void jobs_expire(struct hold *jobs, uint64_t until)
{
    struct heap *claimed = claimed_heap(jobs);
    for (int i = 0; i < REMOVALS_PER_STEP && heap_earliest(claimed) <= until; i++) {
        uint64_t ready_at = heap_earliest(claimed);
        entry_id id = heap_first(claimed);
        take_out(jobs, id);
        put_in(jobs, id, ready_at, false);
    }
}

enum cache_status jobs_update(struct hold *jobs, entry_id id, const struct item *item)
{
    const struct entry *job = hold_entry(jobs, id);
    struct queue *from = queue_of(jobs, job), *to = from;
    enum cache_status status = CACHE_OK;
    if (strcmp(from->name, item->settings.queue) != 0)
        status = queues_open(jobs, item->settings.queue, QUEUE_NUMBERS - 1, &to);
    if (status != CACHE_OK)
        return status;
    struct heap *claimed = claimed_heap(jobs);
    if ((to != from && !queues_reserve(jobs, to)) ||
        !array_reserve(&claimed->ids, claimed->count + 1))
        status = CACHE_NO_MEMORY;
    if (status == CACHE_OK)
        status = hold_record(jobs, &(struct record){RECORD_JOB_STATE, NEED_REMOVAL, .item = item});
    if (status == CACHE_OK) {
        take_out(jobs, id);
        entry_timer(job)->queue_number = to->number;
        entry_timer(job)->attempt = item->attempt;
        put_in(jobs, id, item->settings.deadline, item->settings.deadline > jobs->now);
    }
    if (to != from)
        queues_tidy(jobs, status == CACHE_OK ? from : to);
    return status;
}

enum cache_status jobs_end(struct hold *jobs, entry_id id)
{
    struct cache *cache = jobs->cache;
    struct item item;
    hold_describe(jobs, id, &item);
    enum cache_status status =
        hold_record(jobs, &(struct record){RECORD_JOB_END, NEED_REMOVAL, &item, .outdated = &item});
    if (status != CACHE_OK)
        return status;
    struct table *table = &jobs->shard->entries;
    take_out(jobs, id);
    array_trim(&claimed_heap(jobs)->ids, claimed_heap(jobs)->count);
    table_remove(table, id, table_hash_of(table, id));
    cache->queues.members--;
    queues_tidy(jobs, queue_of(jobs, hold_entry(jobs, id)));
    size_t cost = cost_of_entry(cache, id);
    jobs->freed_bytes += cost;
    cache->pinned_size--;
    cache->pinned_bytes -= cost;
    hold_drop(jobs, id);
    return CACHE_OK;
}

// ---- What workers ask

static void begin(struct hold *jobs, struct cache *cache, struct waiter *waiter)
{
    hold_begin(jobs, cache, JOBS_SHARD, clock_now_us());
    jobs->waiter = waiter;
}

// It starts again from attempt 0, so that the dead letters can have attempts of their own.
static enum cache_status bury(struct hold *jobs, entry_id id, struct item *job)
{
    size_t length = strlen(job->settings.queue);
    if (length > QUEUE_NAME_MAX)
        return CACHE_TOO_MANY_QUEUES;
    memcpy(job->settings.queue + length, QUEUE_DEAD_SUFFIX, sizeof QUEUE_DEAD_SUFFIX);
    job->attempt = 0;
    job->settings.deadline = jobs->now;
    return jobs_update(jobs, id, job);
}

static enum cache_status claim_first(struct hold *jobs, struct claim *claim)
{
    entry_id id = heap_first(&claim->queue->ready);
    struct item *job = (struct item *)buffer_room(&claim->jobs, sizeof *job);
    if (!job)
        return CACHE_NO_MEMORY;
    hold_describe(jobs, id, job);
    if (!text_starts_with(job->key, claim->prefix))
        return CACHE_FOREIGN_JOB;
    if (claim->max_attempts && job->attempt >= claim->max_attempts)
        return bury(jobs, id, job);
    job->attempt++;
    job->settings.deadline = hold_start_time(jobs) + claim->lease_ms;
    enum cache_status status = jobs_update(jobs, id, job);
    if (status == CACHE_OK) {
        cache_retain(jobs->cache, job->reference = id);
        claim->jobs.length += sizeof *job;
        claim->count++;
        claim->bytes += job->value.length;
    }
    return status;
}

static enum cache_status claim_some(struct hold *jobs, struct claim *claim)
{
    struct queue *queue = claim->queue;
    jobs_expire(jobs, jobs->now);
    for (int step = 0; step < REMOVALS_PER_STEP; step++) {
        if (claim->count && (claim->count == claim->limit || claim->bytes >= claim->max_bytes))
            return CACHE_OK;
        enum cache_status status = queue->ready.count ? claim_first(jobs, claim) : CACHE_NOT_FOUND;
        if (status == CACHE_NOT_FOUND && !claim->count)
            waitlist_add(&queue->waiters, jobs->waiter);
        if (status != CACHE_OK)
            return claim->count && status != CACHE_BEHIND ? CACHE_OK : status;
    }
    return CACHE_AGAIN;
}

// This claim may have been woken for a job that it has not taken.
static void leave_queue(struct hold *jobs, struct claim *claim)
{
    struct queue *queue = claim->queue;
    if (queue->ready.count)
        waitlist_wake_one(&queue->waiters);
    queue->claimers--;
    queues_tidy(jobs, queue);
    claim->queue = NULL;
}

enum cache_status cache_claim(struct cache *cache, struct claim *claim, struct waiter *waiter)
{
    struct hold jobs;
    begin(&jobs, cache, waiter);
    enum cache_status status = CACHE_OK;
    if (!claim->queue) {
        status = queues_open(&jobs, claim->name, QUEUES_WITH_CLAIMS_MAX, &claim->queue);
        if (status == CACHE_OK)
            claim->queue->claimers++;
    }
    if (status == CACHE_OK)
        status = claim_some(&jobs, claim);
    if (status == CACHE_OK)
        leave_queue(&jobs, claim);
    hold_end(&jobs);
    return status;
}

void cache_end_claim(struct cache *cache, struct claim *claim)
{
    if (!claim->queue)
        return;
    struct hold jobs;
    begin(&jobs, cache, NULL);
    leave_queue(&jobs, claim);
    hold_end(&jobs);
}

static enum cache_status settle_one(struct hold *jobs, const struct settlement *settlement,
                                    struct receipt *receipt)
{
    entry_id id = receipt->attempt ? jobs_find(jobs, receipt->id) : 0;
    struct item job;
    if (id)
        hold_describe(jobs, id, &job);
    receipt->is_lost = !id || job.attempt != receipt->attempt ||
                       strcmp(job.settings.queue, settlement->name) != 0 ||
                       !text_starts_with(job.key, settlement->prefix);
    if (receipt->is_lost)
        return CACHE_OK;
    if (!settlement->defers)
        return jobs_end(jobs, id);
    job.settings.deadline =
        settlement->defer_ms ? hold_start_time(jobs) + settlement->defer_ms : jobs->now;
    return jobs_update(jobs, id, &job);
}

enum cache_status cache_settle(struct cache *cache, struct settlement *settlement,
                               struct waiter *waiter)
{
    struct hold jobs;
    begin(&jobs, cache, waiter);
    enum cache_status status = CACHE_OK;
    for (int step = 0; status == CACHE_OK && settlement->done < settlement->count; step++) {
        struct receipt *receipt = &settlement->receipts[settlement->done];
        status = step < REMOVALS_PER_STEP ? settle_one(&jobs, settlement, receipt) : CACHE_AGAIN;
        settlement->done += status == CACHE_OK;
        settlement->lost += status == CACHE_OK && receipt->is_lost;
    }
    hold_end(&jobs);
    return status;
}

// The claimed jobs of all queues share a heap, so a queue's own are found by walking the table.
enum cache_status cache_drop_jobs(struct cache *cache, struct dropping *dropping,
                                  struct waiter *waiter)
{
    struct hold jobs;
    hold_begin_politely(&jobs, cache, JOBS_SHARD);
    jobs.waiter = waiter;
    const struct queue *queue = queues_find(&jobs, dropping->name);
    uint16_t number = queue && queue->ready.count + queue->claimed ? queue->number : 0;
    struct table_group group = {.end = (uint64_t)1 << TABLE_POSITION_BITS};
    if (number)
        table_gather(&jobs.shard->entries, dropping->position, &group);
    enum cache_status status = CACHE_OK;
    for (size_t i = 0; i < group.count && status == CACHE_OK; i++) {
        const struct entry *job = hold_entry(&jobs, group.ids[i]);
        if (entry_timer(job)->queue_number == number &&
            text_starts_with(entry_key(job), dropping->prefix)) {
            status = jobs_end(&jobs, group.ids[i]);
            dropping->deleted += status == CACHE_OK;
        }
    }
    hold_end(&jobs);
    if (status != CACHE_OK)
        return status;
    dropping->position = group.end;
    return group.end >> TABLE_POSITION_BITS ? CACHE_OK : CACHE_AGAIN;
}
