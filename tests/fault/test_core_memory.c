// Fails each allocation of the core in turn, once alone and once with all that follow it.
#include <xxhash.h>

#include "service/events/history.h"
#include "tests/fault/allocator.h"
#include "tests/unit/fixture.h"

static enum cache_status add_to_digest(void *digest, const struct record *record,
                                       struct waiter *waiter UNUSED)
{
    const struct item *item = record->item;
    const struct settings *settings = &item->settings;
    uint64_t mixed = settings->deadline + 3 * settings->fixed_deadline + 5 * settings->idle_ms +
                     7ULL * item->attempt + settings->is_pinned;
    struct text parts[] = {item->key, item->value, text_of(settings->queue)};
    for (size_t part = 0; part < COUNT_OF(parts); part++)
        mixed = XXH3_64bits_withSeed(parts[part].data, parts[part].length, mixed);
    *(uint64_t *)digest += mixed;
    return CACHE_OK;
}

// Of the entries, jobs and leases, in any order.
static uint64_t digest_of_cache(void)
{
    uint64_t digest = cache_counts(cache).leases;
    cache_set_recorder(cache, &(struct recorder){&digest, .record = add_to_digest});
    for (uint64_t cursor = CACHE_WALK_START; cursor != CACHE_WALK_END;)
        cache_record_all(cache, &cursor, NULL);
    cache_set_recorder(cache, NULL);
    return digest;
}

struct trial {
    enum cache_status (*operation)(void);
    struct cache_options options;
    size_t size;
};

struct ending {
    bool met_failure;
    enum cache_status status;
    uint64_t before, after;
};

static struct ending attempt(struct trial trial, long nth, bool persists)
{
    long blocks = allocation_plan->blocks;
    fixture_setup(NULL);
    fixture_open(trial.options);
    fill("k", trial.size, "7", 0);
    APPLY("job", "1", CACHE_STORE, .ttl_ms = 1, .queue = "q");
    APPLY("timer", "1", CACHE_STORE, .ttl_ms = 2, .queue = "q");
    advance_ms(1);
    reap();
    struct ending ending = {.before = digest_of_cache()};
    allocation_fail_at(allocation_plan, nth, persists);
    ending.status = trial.operation();
    ending.met_failure = allocation_stop_failing(allocation_plan);
    ending.after = digest_of_cache();

    put("afterwards", "1", 1);
    assert_int_equal(fixture_teardown(NULL), 0);
    // The first run, in which nothing fails, leaves the lists of free extents.
    assert_true(nth == 0 || allocation_plan->blocks == blocks);
    return ending;
}

// Returns how many of the failures the caller was told of.
static int fail_each(struct trial trial)
{
    struct ending whole = attempt(trial, 0, false);
    int refusals = 0;
    for (int persists = 0; persists <= 1; persists++) {
        struct ending ending;
        for (long nth = 1; (ending = attempt(trial, nth, persists)).met_failure; nth++) {
            bool is_refused = ending.status == CACHE_NO_MEMORY;
            CHECK(is_refused ? ending.after == ending.before
                             : ending.status == whole.status && ending.after == whole.after,
                  "allocation %ld among %zu entries: status %d", nth, trial.size, ending.status);
            refusals += is_refused;
        }
    }
    return refusals;
}

// At these sizes the next entry needs a new slab, nothing, or a longer index.
static int fail_each_at_each_size(enum cache_status (*operation)(void))
{
    const size_t sizes[] = {0, 1, 511, 1023};
    int refusals = 0;
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        refusals += fail_each((struct trial){operation, {.max_entries = 5000}, sizes[i]});
    return refusals;
}

static enum cache_status insert(void)
{
    return APPLY("new", "1", CACHE_STORE, .ttl_ms = 100, .idle_ms = 10);
}

static enum cache_status overwrite(void)
{
    return APPLY("k0", "1", CACHE_REPLACE, .idle_ms = 10);
}

static enum cache_status touch(void)
{
    return APPLY("k0", NULL, CACHE_TOUCH, .idle_ms = 10);
}

static enum cache_status increment(void)
{
    return APPLY("k0", NULL, CACHE_INCREMENT, .amount = 1, .ttl_ms = 100);
}

static enum cache_status store_large(void)
{
    static char value[100000];
    memset(value, 'v', sizeof value - 1);
    return APPLY("k0", value, CACHE_STORE, .pin = true);
}

static enum cache_status schedule(void)
{
    return APPLY("timer", "2", CACHE_STORE, .ttl_ms = 100, .queue = "new");
}

static enum cache_status lease(void)
{
    return lease_key("new", 100, &(struct lease){0});
}

static enum cache_status claim(void)
{
    return claim_job("q", &(struct job){0}) ? CACHE_OK : CACHE_NO_MEMORY;
}

static void a_write_happens_whole_or_not_at_all(void **state UNUSED)
{
    enum cache_status (*const writes[])(void) = {insert,      overwrite, touch, increment,
                                                 store_large, schedule,  lease, claim};
    for (size_t i = 0; i < COUNT_OF(writes); i++)
        assert_true(fail_each_at_each_size(writes[i]) > 0);
}

static enum cache_status remove_all(void)
{
    APPLY("k0", NULL, CACHE_TAKE);
    evict();
    advance_ms(1);
    reap();
    purge("");
    pack();
    return cache_usage(cache).size || drop_jobs("q") != 2 ? CACHE_NO_MEMORY : CACHE_OK;
}

static void removing_and_becoming_a_job_need_no_memory(void **state UNUSED)
{
    assert_int_equal(fail_each_at_each_size(remove_all), 0);
    assert_int_equal(
        fail_each((struct trial){remove_all, {.max_entries = 100, .policy = CACHE_S3FIFO}, 100}),
        0);
}

static void destroy_history(void *history)
{
    history_destroy(history);
}

static void a_start_without_memory_fails_cleanly(void **state UNUSED)
{
    for (long nth = 1; nth <= 2; nth++) {
        allocation_fail_at(allocation_plan, nth, false);
        assert_null(cache_create(&(struct cache_options){.max_memory = MIB}));
    }

    OPEN();
    struct history *history = NULL;
    long nth = 1;
    for (; !history; nth++) {
        long blocks = allocation_plan->blocks;
        allocation_fail_at(allocation_plan, nth, true);
        history = history_create(cache, MIB);
        assert_int_equal(allocation_stop_failing(allocation_plan), !history);
        assert_true(history || allocation_plan->blocks == blocks);
    }
    scratch_keep(history, destroy_history);
    assert_true(nth > 2);
}

static void keep_key(void *key, const struct event *event)
{
    text_copy(key, event->item.key);
}

static void an_event_that_cannot_be_kept_is_a_gap(void **state UNUSED)
{
    OPEN();
    struct history *history = scratch_keep(history_create(cache, MIB), destroy_history);
    struct subscription subscription;
    struct filter filter = {TEXT(""), 1U << CACHE_DELETED, false};
    assert_true(history_subscribe(history, &subscription, &filter, NULL));
    fill("k", 2, "", 0);
    allocation_fail_at(allocation_plan, 1, false);
    assert_int_equal(APPLY("k0", NULL, CACHE_DELETE), CACHE_OK);
    APPLY("k1", NULL, CACHE_DELETE);

    char key[8] = "";
    assert_int_equal(history_read(history, &subscription, NULL, keep_key, key), HISTORY_GAP);
    assert_string_equal(key, "");
    assert_int_equal(history_read(history, &subscription, NULL, keep_key, key), HISTORY_CAUGHT_UP);
    assert_string_equal(key, "k1");
    history_unsubscribe(history, &subscription);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_write_happens_whole_or_not_at_all),
        TEST(removing_and_becoming_a_job_need_no_memory),
        TEST(a_start_without_memory_fails_cleanly),
        TEST(an_event_that_cannot_be_kept_is_a_gap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
