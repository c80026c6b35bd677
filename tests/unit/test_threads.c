// Many threads on one cache, in real time, with every monitor running.
#include <pthread.h>
#include <stdlib.h>

#include "service/base/units.h"
#include "service/events/history.h"
#include "service/monitor/capacity.h"
#include "service/monitor/ttl.h"
#include "tests/unit/fixture.h"

#define THREADS 8
#define ROUNDS 2500

// cmocka can only fail on the main thread, so the others leave the line of what they saw.
static _Atomic int failed_at_line;
#define REQUIRE(condition) ((condition) ? (void)0 : (void)(failed_at_line = __LINE__))

static void race(void *(*work)(void *seed))
{
    pthread_t threads[THREADS];
    uint64_t seeds[THREADS];
    failed_at_line = 0;
    for (int i = 0; i < THREADS; i++) {
        seeds[i] = (uint64_t)i;
        assert_int_equal(pthread_create(&threads[i], NULL, work, &seeds[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    CHECK(!failed_at_line, "a thread failed at line %d", failed_at_line);
}

static _Atomic size_t takers, lease_holders;

static void *contend(void *seed UNUSED)
{
    for (size_t i = 0; i < ROUNDS; i++) {
        APPLY("incremented", NULL, CACHE_INCREMENT, .amount = 1);
        uint64_t stamp;
        do {
            get("swapped");
            stamp = last.stamp;
        } while (APPLY("swapped", numbered("", strtoul(last.value, NULL, 10) + 1), CACHE_STORE,
                       .if_stamp = &stamp) == CACHE_PRECONDITION_FAILED);
        takers += APPLY(numbered("token", i), NULL, CACHE_TAKE) == CACHE_OK;
        struct lease lease;
        lease_holders += lease_key(numbered("absent", i), HOUR_MS, &lease) == CACHE_LEASE_GRANTED;
    }
    return NULL;
}

static void races_lose_no_update_and_have_one_winner(void **state UNUSED)
{
    OPEN();
    fill("token", ROUNDS, "", 0);
    race(contend);
    assert_value("incremented", text("%d", THREADS * ROUNDS));
    assert_value("swapped", text("%d", THREADS * ROUNDS));
    assert_int_equal(takers, ROUNDS);
    assert_int_equal(lease_holders, ROUNDS);
}

// Together they want twice what the cache holds, so none can wait for all of its room.
static void *store_large_values(void *seed)
{
    const char *value = text_repeat("v", MIB);
    for (int i = 0; i < 20; i++) {
        enum cache_status status =
            APPLY(numbered("large", random_below(seed, 10)), value, CACHE_STORE);
        REQUIRE(status == CACHE_OK || status == CACHE_CREATED);
        for (int j = 0; j < 20; j++)
            APPLY(numbered("small", random_below(seed, 1000)), value + MIB - 10000, CACHE_STORE);
        REQUIRE(cache_usage(cache).bytes <= 4 * MIB);
    }
    scratch_clear();
    return NULL;
}

static _Atomic size_t admitted, taken;

static void *race_for_limits(void *seed UNUSED)
{
    const struct counting one_less = {-1, 0, INT64_MAX};
    for (size_t i = 0; i < ROUNDS; i++) {
        admitted +=
            cache_succeeded(APPLY("limiter", NULL, CACHE_LIMIT, .rate = {7, 5000, 1, 1000}));
        enum cache_status status = APPLY("stock", NULL, CACHE_INCREMENT, .counting = &one_less);
        REQUIRE(status == CACHE_OK ? last.number >= 0
                                   : status == CACHE_OUT_OF_RANGE && !last.number);
        taken += status == CACHE_OK;
    }
    return NULL;
}

static void racing_callers_get_exactly_what_a_limit_allows(void **state UNUSED)
{
    OPEN();
    put("stock", "9000", 0);
    race(race_for_limits);
    assert_int_equal(admitted, 5000);
    assert_int_equal(taken, 9000);
}

static void large_writers_do_not_block_each_other(void **state UNUSED)
{
    OPEN(.max_memory = 4 * MIB);
    race(store_large_values);
}

static struct {
    struct cache_options options;
    struct ttl_monitor ttl;
    struct capacity_monitor capacity;
    struct history *history;
    _Atomic size_t created, heard, packed;
} storm;

// Each value begins with its key, so one that is torn, freed or misplaced shows.
static void check_whole(void *context UNUSED, const struct item *item)
{
    REQUIRE(text_starts_with(item->value, item->key));
}

static void store(const char *key, uint64_t *seed, uint64_t lease)
{
    char value[8192];
    size_t length = strlen(key) + random_below(seed, sizeof value / 2);
    memset(value, '.', length);
    value[length] = '\0';
    memcpy(value, key, strlen(key));
    bool is_timer = random_below(seed, 20) == 0;
    enum cache_status status = APPLY(
        key, value, CACHE_STORE, .ttl_ms = is_timer ? 1 : random_below(seed, 2) * 20,
        .idle_ms = random_below(seed, 4) ? 0 : 10, .lease = lease, .queue = is_timer ? "q" : NULL);
    REQUIRE(cache_succeeded(status) || (lease && status == CACHE_LEASE_LOST) ||
            (is_timer && status == CACHE_NO_ROOM));
    storm.created += status == CACHE_CREATED;
}

static void check_event(void *count, const struct event *event)
{
    if (event->has_value)
        check_whole(NULL, &event->item);
    ++*(size_t *)count;
}

static void work_on_a_job(uint64_t *seed)
{
    struct job job;
    if (!claim_job("q", &job))
        return;
    REQUIRE(text_starts_with(text_of(job.value), text_of(job.key)));
    settle_job("q", job.receipt, random_below(seed, 4) ? ACKNOWLEDGE : 1);
}

static void do_upkeep(uint64_t *seed)
{
    bool flushes = random_below(seed, 20) == 0 && cache_counts(cache).removals[CACHE_EVICTED];
    purge(flushes ? "" : numbered("k", random_below(seed, 100) + 10));
    monitor_set_running(&storm.ttl.monitor, false);
    monitor_process(&storm.ttl.monitor, &(struct monitor_pass){0});
    monitor_set_running(&storm.ttl.monitor, true);
    monitor_process(&storm.capacity.monitor, &(struct monitor_pass){0});
}

static const struct filter everything = {.causes = (1U << CACHE_CAUSES) - 1, .wants_values = true};

static void *do_everything(void *seed)
{
    struct item held = {0};
    struct lease lease;
    struct subscription subscription;
    REQUIRE(history_subscribe(storm.history, &subscription, &everything, NULL));
    uint64_t cursor = CACHE_WALK_END;
    size_t events = 0;
    for (int round = 0; round < ROUNDS; round++) {
        const char *key = numbered("k", random_below(seed, round % 2 ? 10 : 5000));
        struct text keys[] = {text_of(key)};
        switch (random_below(seed, 11)) {
        case 0: // keeps a value in hand while others replace it
            if (held.reference)
                check_whole(NULL, &held);
            cache_release(cache, held.reference);
            cache_read(cache, keys, 1, true, &held);
            break;
        case 1:
            APPLY(key, NULL, CACHE_TAKE);
            break;
        case 2:
            APPLY(key, NULL, CACHE_TOUCH, .ttl_ms = KEEP, .idle_ms = random_below(seed, 3));
            break;
        case 3:
            if (lease_key(key, 5, &lease) == CACHE_LEASE_GRANTED && random_below(seed, 2))
                store(key, seed, lease.token);
            break;
        case 4:
            cursor = cursor == CACHE_WALK_END ? CACHE_WALK_START : cursor;
            cache_walk(cache, &cursor, TEXT(""), 20, check_whole, NULL);
            history_read(storm.history, &subscription, NULL, check_event, &events);
            break;
        case 5:
            work_on_a_job(seed);
            storm.packed += cache_pack(cache);
            break;
        default:
            store(key, seed, 0);
        }
        if (round % 500 == 0)
            do_upkeep(seed);
        struct cache_usage usage = cache_usage(cache);
        REQUIRE(!storm.options.max_entries || usage.size <= storm.options.max_entries);
        REQUIRE(usage.bytes <= storm.options.max_memory);
    }
    cache_release(cache, held.reference);
    history_unsubscribe(storm.history, &subscription);
    return NULL;
}

static void count_removal(void *context UNUSED, const struct cache_removal *removal UNUSED)
{
    storm.heard++;
}

static void end_storm(void *context UNUSED)
{
    monitor_destroy(&storm.ttl.monitor);
    monitor_destroy(&storm.capacity.monitor);
    history_destroy(storm.history);
}

static void weather_storm(struct cache_options options)
{
    clock_set(0, 0);
    fixture_open(options);
    storm.options = options;
    storm.created = storm.heard = storm.packed = 0;
    storm.history = history_create(cache, 64 * KIB);
    assert_true(storm.history && ttl_monitor_init(&storm.ttl, cache) &&
                capacity_monitor_init(&storm.capacity, cache, &options, FRACTION_ONE / 10));
    scratch_keep(NULL, end_storm);
    cache_add_listener(cache, count_removal, NULL);
    monitor_set_running(&storm.ttl.monitor, true);
    monitor_set_running(&storm.capacity.monitor, true);
    race(do_everything);

    // Every entry that came has left once, with one event.
    monitor_set_running(&storm.ttl.monitor, false);
    monitor_set_running(&storm.capacity.monitor, false);
    purge("");
    reap();
    struct cache_counts counts = cache_counts(cache);
    assert_int_equal(counts.removals[CACHE_EXPIRED] + counts.removals[CACHE_EVICTED] +
                         counts.removals[CACHE_DELETED],
                     storm.created);
    assert_int_equal(storm.heard, storm.created);
    assert_true(counts.removals[CACHE_EVICTED] > 0);
    assert_true(options.max_entries || storm.packed > 0);
}

static void a_storm_at_the_entry_limit(void **state UNUSED)
{
    weather_storm((struct cache_options){.max_memory = GIB, .max_entries = 50});
}

static void a_storm_with_room_for_one_entry(void **state UNUSED)
{
    weather_storm(
        (struct cache_options){.max_memory = GIB, .max_entries = 1, .policy = CACHE_S3FIFO});
}

static void a_storm_at_the_memory_limit(void **state UNUSED)
{
    weather_storm((struct cache_options){.max_memory = 2 * MIB});
}

static void a_storm_at_the_memory_limit_under_s3fifo(void **state UNUSED)
{
    weather_storm((struct cache_options){.max_memory = 2 * MIB, .policy = CACHE_S3FIFO});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(races_lose_no_update_and_have_one_winner),
        TEST(racing_callers_get_exactly_what_a_limit_allows),
        TEST(large_writers_do_not_block_each_other),
        TEST(a_storm_at_the_entry_limit),
        TEST(a_storm_with_room_for_one_entry),
        TEST(a_storm_at_the_memory_limit),
        TEST(a_storm_at_the_memory_limit_under_s3fifo),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
