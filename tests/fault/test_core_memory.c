// Fails each allocation of the core in turn, once alone and once with all that follow it.
#include "service/events/history.h"
#include "tests/fault/allocator.h"
#include "tests/unit/fixture.h"

static bool add_to_digest(void *digest, struct entry *entry, const struct cache_expiry *expiry,
                          uint64_t ttl_ms UNUSED)
{
    uint64_t mixed = expiry->deadline + 3 * expiry->ttl_deadline + 5 * expiry->idle_ms;
    struct text parts[] = {entry_key(entry), entry_value(entry)};
    for (size_t part = 0; part < COUNT_OF(parts); part++)
        for (size_t i = 0; i < parts[part].length; i++)
            mixed = mixed * 131 + (unsigned char)parts[part].data[i];
    *(uint64_t *)digest += random_below(&mixed, UINT64_MAX);
    return true;
}

// Of the entries and leases, in any order.
static uint64_t digest_of_cache(void)
{
    uint64_t digest = cache_counts(cache).leases;
    for (uint64_t cursor = CACHE_WALK_START; cursor != CACHE_WALK_END;)
        cache_walk(cache, &cursor, TEXT(""), add_to_digest, &digest);
    return digest;
}

struct trial {
    enum cache_status (*operation)(void);
    struct cache_options options;
    size_t size;
};

struct outcome {
    bool met_failure;
    enum cache_status status;
    uint64_t before, after;
};

static struct outcome attempt(struct trial trial, long nth, bool persists)
{
    long blocks = allocation_plan->blocks;
    fixture_open(trial.options);
    fill("k", trial.size, "7", 0);
    struct outcome outcome = {.before = digest_of_cache()};
    allocation_fail_at(allocation_plan, nth, persists);
    outcome.status = trial.operation();
    outcome.met_failure = allocation_stop_failing(allocation_plan);
    outcome.after = digest_of_cache();

    put("afterwards", "1", 1);
    assert_int_equal(fixture_teardown(NULL), 0);
    assert_int_equal(allocation_plan->blocks, blocks);
    return outcome;
}

// Returns how many of the failures the caller was told of.
static int fail_each(struct trial trial)
{
    struct outcome whole = attempt(trial, 0, false);
    int refusals = 0;
    for (int persists = 0; persists <= 1; persists++) {
        struct outcome outcome;
        for (long nth = 1; (outcome = attempt(trial, nth, persists)).met_failure; nth++) {
            bool is_refused = outcome.status == CACHE_NO_MEMORY;
            CHECK(is_refused ? outcome.after == outcome.before
                             : outcome.status == whole.status && outcome.after == whole.after,
                  "allocation %ld among %zu entries: status %d", nth, trial.size, outcome.status);
            refusals += is_refused;
        }
    }
    return refusals;
}

// At these sizes the next entry needs the first pages, nothing, a page, or a longer list of pages.
static int fail_each_at_each_size(enum cache_status (*operation)(void))
{
    const size_t sizes[] = {0, 1, 128, 1024};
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

static enum cache_status lease(void)
{
    return lease_key("new", 100, &(struct cache_lease){0});
}

static void a_write_happens_whole_or_not_at_all(void **state UNUSED)
{
    enum cache_status (*const writes[])(void) = {insert, overwrite, touch, increment, lease};
    for (size_t i = 0; i < COUNT_OF(writes); i++)
        assert_true(fail_each_at_each_size(writes[i]) > 0);
}

static enum cache_status remove_all(void)
{
    APPLY("k0", NULL, CACHE_TAKE);
    cache_evict(cache);
    purge("");
    return cache_usage(cache).size ? CACHE_NO_MEMORY : CACHE_OK;
}

static void removing_needs_no_memory(void **state UNUSED)
{
    assert_int_equal(fail_each_at_each_size(remove_all), 0);
    assert_int_equal(
        fail_each((struct trial){remove_all, {.max_entries = 100, .policy = CACHE_S3FIFO}, 100}),
        0);
}

static void ignore_wake(void *context UNUSED)
{
}

static void destroy_history(void *history)
{
    history_destroy(history);
}

static void a_start_without_memory_fails_cleanly(void **state UNUSED)
{
    allocation_fail_at(allocation_plan, 1, false);
    assert_null(cache_create(&(struct cache_options){.max_memory = MIB}));

    OPEN();
    struct history *history = NULL;
    long nth = 1;
    for (; !history; nth++) {
        long blocks = allocation_plan->blocks;
        allocation_fail_at(allocation_plan, nth, true);
        history = history_create(cache, MIB, ignore_wake, NULL);
        assert_int_equal(allocation_stop_failing(allocation_plan), !history);
        assert_true(history || allocation_plan->blocks == blocks);
    }
    scratch_keep(history, destroy_history);
    assert_true(nth > 2);
}

static void an_event_that_cannot_be_kept_is_a_gap(void **state UNUSED)
{
    OPEN();
    struct history *history =
        scratch_keep(history_create(cache, MIB, ignore_wake, NULL), destroy_history);
    uint64_t position = history_attach(history, false);
    fill("k", 2, "", 0);
    allocation_fail_at(allocation_plan, 1, false);
    assert_int_equal(APPLY("k0", NULL, CACHE_DELETE), CACHE_OK);
    APPLY("k1", NULL, CACHE_DELETE);

    struct event *event;
    bool gap;
    assert_true(history_read(history, &position, &event, 1, &gap) == 0 && gap);
    assert_int_equal(history_read(history, &position, &event, 1, &gap), 1);
    assert_true(text_equals(entry_key(event->entry), TEXT("k1")));
    event_release(event);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_write_happens_whole_or_not_at_all),
        TEST(removing_needs_no_memory),
        TEST(a_start_without_memory_fails_cleanly),
        TEST(an_event_that_cannot_be_kept_is_a_gap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
