// The journal on a clock that the test sets. tests/journal has it behind the real program.
#include <xxhash.h>

#include "service/base/log.h"
#include "service/journal/journal.h"
#include "tests/unit/fixture.h"

static struct journal *journal;
static struct journal_options options;

static bool never(void)
{
    return false;
}

static void stop(void *context UNUSED)
{
    if (journal)
        journal_close(journal);
    if (cache)
        cache_destroy(cache);
    journal = NULL;
    cache = NULL;
}

static void restart(void)
{
    stop(NULL);
    cache = cache_create(&options.limits);
    journal = journal_open(cache, &options);
    assert_int_equal(journal_load(journal), LOAD_DONE);
}

static void start(struct cache_options limits)
{
    options = (struct journal_options){scratch_directory(), limits, never};
    scratch_keep(&options, stop);
    restart();
}

static void await_writer(void)
{
    cache_flush_records(cache);
    WAIT_UNTIL(journal_await(journal, journal_mark(journal), NULL) == CACHE_OK);
}

static void a_write_is_synced_within_half_a_second(void **state UNUSED)
{
    start((struct cache_options){.max_memory = MIB});
    WAIT_UNTIL(journal_usage(journal).last_sync_at == START_WALL_MS);
    for (uint64_t round = 1; round <= 2; round++) {
        put("a", "1", 0);
        await_writer();
        advance_ms(500);
        WAIT_UNTIL(journal_usage(journal).last_sync_at == START_WALL_MS + round * 500);
    }
    scratch_clear();
}

static void only_a_date_that_is_set_while_it_is_down_moves_deadlines(void **state UNUSED)
{
    start((struct cache_options){.max_memory = MIB});
    put("a", "1", 10 * HOUR_MS);
    const int64_t steps_in_hours[] = {-2, 30, -28};
    for (size_t i = 0; i < COUNT_OF(steps_in_hours); i++) {
        clock_set(clock_now_us(), clock_wall_us() + (uint64_t)steps_in_hours[i] * HOUR_MS * 1000);
        put(numbered("after", i), "1", HOUR_MS);
        restart();
        assert_true(peek("a") && last.ttl_ms == 10 * HOUR_MS);
        assert_true(peek(numbered("after", i)) && last.ttl_ms == HOUR_MS);
    }
    stop(NULL);
    clock_set(START_MS * 1000 / 2, clock_wall_us() + 3 * HOUR_MS * 1000); // after a reboot
    restart();
    assert_true(peek("a") && last.ttl_ms == 7 * HOUR_MS);
    scratch_clear();
}

static void add_to_digest(void *digest, const struct item *item)
{
    uint64_t seed = XXH3_64bits_withSeed(item->key.data, item->key.length, item->stamp);
    seed += item->settings.ttl_ms + item->settings.is_pinned;
    *(uint64_t *)digest += XXH3_64bits_withSeed(item->value.data, item->value.length, seed);
}

static uint64_t digest_of_cache(void)
{
    uint64_t digest = 0;
    for (uint64_t cursor = CACHE_WALK_START; cursor != CACHE_WALK_END;)
        cache_walk(cache, &cursor, TEXT(""), SIZE_MAX, add_to_digest, &digest);
    return digest;
}

static void store(const char *key, const char *value, struct ask ask)
{
    enum cache_status status;
    while ((status = fixture_apply(key, value, ask)) == CACHE_BEHIND) {
        await_writer();
        advance_us(1000); // a compaction paces itself by the clock
    }
    assert_true(cache_succeeded(status));
}

// Writes three times the limit, in sizes of up to 2 to the power `size_bits`.
static void overfill(uint64_t *seed, unsigned size_bits)
{
    static char longest[MIB + 1];
    memset(longest, 'v', MIB);
    for (size_t written = 0; written < 3 * options.limits.max_memory;) {
        size_t size = random_below(seed, 2U << random_below(seed, size_bits));
        struct ask ask = {CACHE_STORE, .ttl_ms = random_below(seed, 3) * HOUR_MS,
                          .pin = size < KIB && random_below(seed, 200) == 0};
        store(numbered("k", random_below(seed, 200000)), longest + MIB - size, ask);
        written += size + 60;
    }
}

static void a_cache_filled_to_the_brim_comes_back_exactly(void **state UNUSED)
{
    for (uint64_t run = 0, seed = 1; run < 4; run++) {
        start((struct cache_options){(2 + random_below(&seed, 2)) * MIB, .policy = run % 2});
        for (int life = 0; life < 3; life++) {
            overfill(&seed, 8 + (unsigned)random_below(&seed, 12));
            while (cache_usage(cache).unused_bytes > 100)
                store(numbered("crumb", random_below(&seed, UINT32_MAX)), "", (struct ask){0});
            struct cache_usage before = cache_usage(cache);
            uint64_t digest = digest_of_cache();
            options.limits.threads = 1U << random_below(&seed, 7);
            restart();
            assert_size(before.size);
            assert_true(cache_usage(cache).bytes == before.bytes && digest_of_cache() == digest);
        }
        scratch_clear();
    }
}

int main(void)
{
    log_configure(LOG_WARN, LOG_TEXT);
    const struct CMUnitTest tests[] = {
        TEST(a_write_is_synced_within_half_a_second),
        TEST(only_a_date_that_is_set_while_it_is_down_moves_deadlines),
        TEST(a_cache_filled_to_the_brim_comes_back_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
