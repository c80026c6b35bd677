#include "tests/unit/fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

#include "service/base/buffer.h"

struct cache *cache;
_Thread_local struct result last;
bool commits_fail;

static struct buffer heard, committed;

int fixture_setup(void **state UNUSED)
{
    clock_set(START_MS * 1000, START_WALL_MS * 1000);
    return 0;
}

static void keep_first_name(void *name, const struct queue_figures *queue)
{
    if (!*(char *)name)
        text_copy(name, text_of(queue->name));
}

int fixture_teardown(void **state UNUSED)
{
    commits_fail = false;
    struct cache_usage left = {0};
    if (cache) {
        purge("");
        reap(); // a sweep leaves what had lapsed
        for (bool has_more = true; has_more;) {
            char name[QUEUE_NAME_ROOM] = "";
            cache_each_queue(cache, NULL, keep_first_name, name);
            has_more = *name && drop_jobs(name);
        }
        left = cache_usage(cache);
    }
    scratch_clear();
    cache = NULL;
    buffer_free(&heard);
    buffer_free(&committed);
    extents_configure(SIZE_MAX, NULL, NULL);
    for (uint64_t due; (due = extents_release()) != CLOCK_NEVER;)
        clock_set(due * 1000, START_WALL_MS * 1000);
    if (!left.size && !left.bytes && !left.pinned_size && !left.pinned_bytes &&
        !left.removed_bytes && !left.lease_bytes && !left.hole_bytes && !extents_usage().used)
        return 0;
    print_error("an empty cache counts %zu entries in %zu bytes, %zu pinned in %zu, %zu removed, "
                "%zu of leases, %zu of holes, and leaves %zu of extents\n",
                left.size, left.bytes, left.pinned_size, left.pinned_bytes, left.removed_bytes,
                left.lease_bytes, left.hole_bytes, extents_usage().used);
    return -1;
}

void advance_us(uint64_t microseconds)
{
    clock_set(clock_now_us() + microseconds, clock_wall_us() + microseconds);
}

void advance_ms(uint64_t milliseconds)
{
    advance_us(milliseconds * 1000);
}

uint64_t random_below(uint64_t *seed, uint64_t bound)
{
    *seed = XXH3_64bits(seed, sizeof *seed);
    return *seed % bound;
}

static void destroy(void *opened)
{
    cache_destroy(opened);
}

void fixture_open(struct cache_options options)
{
    options.max_memory = options.max_memory ? options.max_memory : GIB;
    cache = cache_create(&options);
    assert_non_null(cache);
    scratch_keep(cache, destroy);
}

static void keep_result(const struct item *item)
{
    last = (struct result){.stamp = item->stamp};
    if (!item->stamp)
        return;
    last.ttl_ms = item->settings.ttl_ms;
    last.is_pinned = item->settings.is_pinned;
    text_copy(last.queue, text_of(item->settings.queue));
    if (item->reference)
        memcpy(last.value, item->value.data, MIN(item->value.length, sizeof last.value - 1));
    cache_release(cache, item->reference);
}

enum cache_status fixture_apply(const char *key, const char *value, struct ask ask)
{
    struct change change = {
        .action = ask.action,
        .item = {.key = text_of(key),
                 .value = text_of(value),
                 .settings = {.ttl_ms = ask.ttl_ms == KEEP ? 0 : ask.ttl_ms,
                              .fixed_deadline = ask.deadline,
                              .idle_ms = ask.idle_ms == KEEP ? 0 : ask.idle_ms,
                              .is_pinned = ask.pin}},
        .keeps = ask.keeps | (ask.ttl_ms == KEEP ? KEEP_DEADLINE : 0) |
                 (ask.idle_ms == KEEP ? KEEP_IDLE : 0),
        .pins_if_room = ask.pins_if_room,
        .lease = ask.lease,
    };
    text_copy(change.item.settings.queue, text_of(ask.queue));
    if (ask.action == CACHE_LIMIT)
        change.rate = ask.rate;
    else
        change.counting =
            ask.counting ? *ask.counting : (struct counting){ask.amount, INT64_MIN, INT64_MAX};
    char etag[ETAG_LENGTH + 1];
    if (ask.if_stamp && *ask.if_stamp) {
        etag_format(*ask.if_stamp, etag);
        change.conditions.if_match = text_of(etag);
    } else if (ask.if_stamp) {
        change.conditions.if_none_match = TEXT("*");
    }
    struct cache_outcome outcome = {0};
    enum cache_status status;
    do
        status = cache_apply(cache, &change, NULL, &outcome);
    while (status == CACHE_AGAIN);
    cache_abandon(cache, &change);
    keep_result(&outcome.item);
    last.number = outcome.number;
    last.reset_us = outcome.reset_us;
    last.retry_after_us = outcome.retry_after_us;
    return status;
}

void put(const char *key, const char *value, uint64_t ttl_ms)
{
    enum cache_status status = APPLY(key, value, CACHE_STORE, .ttl_ms = ttl_ms);
    CHECK(status == CACHE_OK || status == CACHE_CREATED, "storing %s gave %d", key, status);
}

const char *numbered(const char *prefix, size_t number)
{
    static _Thread_local char key[64];
    snprintf(key, sizeof key, "%s%zu", prefix, number);
    return key;
}

void fill(const char *prefix, size_t count, const char *value, uint64_t ttl_ms)
{
    for (size_t i = 0; i < count; i++)
        put(numbered(prefix, i), value, ttl_ms);
}

static bool read_key(const char *key, bool is_use)
{
    struct item item;
    struct text keys[] = {text_of(key)};
    bool found = cache_read(cache, keys, 1, is_use, &item) && item.stamp;
    keep_result(&item);
    return found;
}

bool get(const char *key)
{
    return read_key(key, true);
}

bool peek(const char *key)
{
    return read_key(key, false);
}

size_t count_present(const char *prefix, size_t from, size_t to)
{
    size_t count = 0;
    for (size_t i = from; i < to; i++)
        count += peek(numbered(prefix, i));
    return count;
}

enum cache_status fixture_lease(struct lease *lease)
{
    struct item item;
    enum cache_status status = cache_get_or_lease(cache, lease, NULL, &item);
    keep_result(&item);
    return status;
}

enum cache_status lease_key(const char *key, uint64_t duration_ms, struct lease *lease)
{
    *lease = (struct lease){.key = text_of(key), .duration_ms = duration_ms};
    return fixture_lease(lease);
}

size_t reap(void)
{
    size_t expired = 0;
    while (cache_expire(cache, clock_now_ms(), &expired))
        continue;
    return expired;
}

size_t purge(const char *prefix)
{
    struct purge progress = {.prefix = text_of(prefix), .takes_timers = true};
    while (cache_purge(cache, &progress, NULL) == CACHE_AGAIN)
        continue;
    return progress.deleted;
}

enum cache_status evict(void)
{
    return cache_evict(cache, (struct cache_goal){0, 0});
}

void pack(void)
{
    while (cache_pack(cache) || cache_shrink_indexes(cache))
        continue;
}

struct lone_waiter {
    struct waiter waiter;
    struct inbox inbox;
};

static void free_waiter(void *context)
{
    struct lone_waiter *lone = context;
    waiter_reset(&lone->waiter);
    inbox_close(&lone->inbox);
}

struct waiter *new_waiter(void)
{
    struct lone_waiter *lone = scratch_alloc(sizeof *lone);
    assert_true(inbox_open(&lone->inbox));
    waiter_init(&lone->waiter, &lone->inbox);
    scratch_keep(lone, free_waiter);
    return &lone->waiter;
}

bool was_woken(struct waiter *waiter)
{
    return inbox_take(waiter->inbox) != NULL;
}

bool claim_job(const char *queue, struct job *job)
{
    struct claim claim = {.name = queue, .limit = 1, .max_bytes = SIZE_MAX, .lease_ms = 100};
    bool found = cache_claim(cache, &claim, NULL) == CACHE_OK;
    cache_end_claim(cache, &claim);
    if (found) {
        const struct item *item = claim_jobs(&claim);
        *job =
            (struct job){{item->stamp, item->attempt, false}, .at = item->settings.fixed_deadline};
        memcpy(job->key, item->key.data, MIN(item->key.length, sizeof job->key - 1));
        memcpy(job->value, item->value.data, MIN(item->value.length, sizeof job->value - 1));
        cache_release(cache, item->reference);
    }
    buffer_free(&claim.jobs);
    return found;
}

bool settle_job(const char *queue, struct receipt receipt, uint64_t defer_ms)
{
    struct settlement settlement = {queue, &receipt, 1, defer_ms != ACKNOWLEDGE,
                                    .defer_ms = defer_ms};
    return cache_settle(cache, &settlement, NULL) == CACHE_OK && !receipt.is_lost;
}

size_t drop_jobs(const char *queue)
{
    struct dropping dropping = {.name = queue};
    while (cache_drop_jobs(cache, &dropping, NULL) == CACHE_AGAIN)
        continue;
    return dropping.deleted;
}

static void keep_figures(void *kept, const struct queue_figures *figures)
{
    *(struct queue_figures *)kept = *figures;
}

struct queue_figures figures_of(const char *queue)
{
    struct queue_figures figures;
    cache_each_queue(cache, queue, keep_figures, &figures);
    figures.name = NULL;
    return figures;
}

static void note(struct buffer *transcript, const char *verb, const struct item *item)
{
    buffer_printf(transcript, "%s%s %.*s", transcript->length ? ", " : "", verb,
                  TEXT_SHOWN(item->key));
}

static const char *take(struct buffer *transcript)
{
    const char *taken =
        text("%.*s", (int)transcript->length, transcript->length ? transcript->data : "");
    transcript->length = 0;
    return taken;
}

static void hear(void *context UNUSED, const struct cache_removal *removal)
{
    static const char *const causes[] = {"expired", "evicted", "deleted"};
    note(&heard, causes[removal->cause], removal->item);
    buffer_printf(&heard, "=%.*s", TEXT_SHOWN(removal->item->value));
}

void listen_to_removals(void)
{
    cache_add_listener(cache, hear, NULL);
}

const char *take_heard(void)
{
    return take(&heard);
}

static enum cache_status would_commit(void *context UNUSED, const struct item *item UNUSED,
                                      struct waiter *waiter UNUSED)
{
    return commits_fail ? CACHE_NOT_RECORDED : CACHE_OK;
}

static enum cache_status commit(void *context, const struct record *record, struct waiter *waiter)
{
    static const char *const kinds[] = {"store", "touch", "remove", "expire",
                                        "purge", "job",   "state",  "end"};
    if (!commits_fail)
        note(&committed, kinds[record->kind], record->item);
    return would_commit(context, record->item, waiter);
}

void watch_commits(void)
{
    cache_set_recorder(cache, &(struct recorder){.record = commit, .would_store = would_commit});
}

const char *take_committed(void)
{
    return take(&committed);
}
