// Deadlines, fixed and sliding.
#include "service/base/units.h"
#include "tests/unit/fixture.h"

static void a_read_never_finds_a_lapsed_entry(void **state UNUSED)
{
    OPEN();
    listen_to_removals();
    put("a", "1", 1000);
    put("b", "2", 1000);
    put("forever", "3", 0);
    advance_us(999999);
    assert_true(get("a"));
    assert_int_equal(last.ttl_ms, 1);
    advance_us(1);
    assert_false(get("a"));
    assert_false(peek("b"));
    assert_int_equal(reap(), 0);
    assert_heard("expired a=1, expired b=2");
    assert_true(get("forever"));
    assert_int_equal(last.ttl_ms, 0);
}

static void nothing_lapses_early_between_milliseconds(void **state UNUSED)
{
    OPEN();
    advance_us(900);
    put("a", "1", 1);
    assert_int_equal(last.ttl_ms, 1);
    advance_us(999);
    assert_int_equal(reap(), 0);
    assert_true(get("a"));
    advance_ms(1);
    assert_false(get("a"));
}

static void the_timer_of_an_old_write_spares_the_new_value(void **state UNUSED)
{
    OPEN();
    fill("k", 4, "old", 10);
    put("k0", "longer", 20);
    put("k1", "forever", 0);
    assert_int_equal(APPLY("k2", NULL, CACHE_DELETE), CACHE_OK);
    put("k2", "again", 30);
    put("k3", "shorter", 5);
    listen_to_removals();
    const char *expected[] = {"expired k3=shorter", "", "",
                              "expired k0=longer",  "", "expired k2=again"};
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        advance_ms(5);
        reap();
        assert_heard(expected[i]);
    }
    assert_value("k1", "forever");
    assert_true(cache_watch_deadline(cache) == CLOCK_NEVER);
}

static void deadlines_further_apart_than_32_bits_keep_their_order(void **state UNUSED)
{
    OPEN(.max_entries = 100);
    const uint64_t ttls[] = {1, 2, (1ULL << 31) + 2, 1ULL << 32, (1ULL << 32) + 1, DURATION_MAX_MS};
    for (size_t i = COUNT_OF(ttls); i-- > 0;)
        put(numbered("k", i), "", ttls[i]);
    for (size_t i = 0; i < COUNT_OF(ttls); i++) {
        assert_int_equal(cache_watch_deadline(cache), START_MS + ttls[i]);
        advance_ms(START_MS + ttls[i] - 1 - clock_now_ms());
        assert_int_equal(reap(), 0);
        advance_ms(1);
        assert_int_equal(reap(), 1);
        assert_false(peek(numbered("k", i)));
    }
}

static void setting_the_date_moves_no_deadline(void **state UNUSED)
{
    OPEN();
    put("a", "1", 1000);
    clock_set(START_MS * 1000, (START_WALL_MS + HOUR_MS) * 1000);
    assert_true(get("a"));
    assert_int_equal(last.ttl_ms, 1000);
    clock_set((START_MS + 1000) * 1000, (START_WALL_MS - HOUR_MS) * 1000);
    assert_false(get("a"));
}

static void a_deep_heap_gives_up_each_entry_at_its_own_millisecond(void **state UNUSED)
{
    enum {
        KEYS = 5000,
        SPAN_MS = 500
    };
    OPEN(.max_entries = 2 * (size_t)KEYS);
    size_t ttls[KEYS], due[SPAN_MS + 1] = {0};
    uint64_t seed = 1;
    for (int round = 0; round < 3; round++)
        for (size_t i = 0; i < KEYS; i++)
            put(numbered("k", i), "", ttls[i] = random_below(&seed, SPAN_MS + 1));
    for (size_t i = 0; i < KEYS; i++) {
        if (i % 5 == 0)
            APPLY(numbered("k", i), NULL, CACHE_DELETE);
        else
            due[ttls[i]]++;
    }
    for (size_t ms = 1; ms <= SPAN_MS; ms++) {
        advance_ms(1);
        assert_int_equal(reap(), due[ms]);
    }
    assert_size(due[0]);
}

static void expiry_comes_in_small_batches(void **state UNUSED)
{
    OPEN(.max_entries = 1000);
    fill("k", 1000, "", 1);
    advance_ms(1);
    size_t expired = 0;
    assert_true(cache_expire(cache, clock_now_ms(), &expired));
    assert_in_range(expired, 1, 100);
    assert_int_equal(reap(), 1000 - expired);
}

static void a_write_over_a_lapsed_entry_is_an_expiry_and_a_creation(void **state UNUSED)
{
    OPEN();
    listen_to_removals();
    put("a", "1", 10);
    assert_int_equal(APPLY("a", "2", CACHE_STORE, .ttl_ms = 10), CACHE_OK);
    assert_heard("");
    advance_ms(10);
    assert_int_equal(APPLY("a", "3", CACHE_STORE, .ttl_ms = 10), CACHE_CREATED);
    advance_ms(10);
    assert_int_equal(APPLY("a", NULL, CACHE_DELETE), CACHE_NOT_FOUND);
    assert_heard("expired a=2, expired a=3");
}

static void reads_keep_an_idle_entry_until_its_ttl(void **state UNUSED)
{
    OPEN();
    APPLY("a", "1", CACHE_STORE, .ttl_ms = 250, .idle_ms = 100);
    const uint64_t left[] = {100, 70, 0};
    for (size_t i = 0; i < COUNT_OF(left); i++) {
        advance_ms(90);
        assert_int_equal(reap(), left[i] == 0);
        assert_int_equal(get("a"), left[i] != 0);
        assert_int_equal(last.ttl_ms, left[i]);
    }
}

static void a_peek_does_not_keep_an_idle_entry(void **state UNUSED)
{
    OPEN();
    APPLY("a", "1", CACHE_STORE, .idle_ms = 100);
    advance_ms(99);
    assert_true(peek("a"));
    advance_ms(1);
    assert_int_equal(reap(), 1);
    struct cache_counts counts = cache_counts(cache);
    assert_int_equal(counts.hits + counts.misses, 0);
}

static void a_touch_changes_only_the_settings_that_it_names(void **state UNUSED)
{
    OPEN();
    put("a", "1", 1000);
    uint64_t stamp = last.stamp;
    advance_ms(100);
    APPLY("a", NULL, CACHE_TOUCH, .ttl_ms = KEEP, .idle_ms = 50);
    assert_int_equal(last.ttl_ms, 50);
    APPLY("a", NULL, CACHE_TOUCH, .ttl_ms = KEEP, .idle_ms = 0);
    assert_int_equal(last.ttl_ms, 900);
    APPLY("a", NULL, CACHE_TOUCH, .ttl_ms = 0, .idle_ms = KEEP);
    advance_ms(HOUR_MS);
    assert_value("a", "1");
    assert_int_equal(last.stamp, stamp);
    assert_int_equal(APPLY("b", NULL, CACHE_TOUCH, .ttl_ms = 5), CACHE_NOT_FOUND);
}

static void a_replacement_can_keep_the_deadline_and_never_creates(void **state UNUSED)
{
    OPEN();
    put("a", "1", 100);
    advance_ms(60);
    assert_int_equal(APPLY("a", "2", CACHE_REPLACE, .ttl_ms = KEEP), CACHE_OK);
    assert_value("a", "2");
    advance_ms(40);
    assert_int_equal(APPLY("a", "3", CACHE_REPLACE, .ttl_ms = KEEP), CACHE_NOT_FOUND);
    assert_size(0);
}

static void count_signal(void *count)
{
    ++*(int *)count;
}

static void only_a_new_earliest_deadline_signals(void **state UNUSED)
{
    OPEN();
    static int signals;
    cache_on(cache, CACHE_EARLIER_DEADLINE, count_signal, &signals);
    put("first", "", 100);
    assert_int_equal(signals, 1);
    assert_int_equal(cache_watch_deadline(cache), START_MS + 100);
    fill("same", 100, "", 100);
    fill("none", 100, "", 0);
    assert_int_equal(signals, 1);
    APPLY("none7", NULL, CACHE_TOUCH, .ttl_ms = 99);
    assert_int_equal(signals, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_read_never_finds_a_lapsed_entry),
        TEST(nothing_lapses_early_between_milliseconds),
        TEST(the_timer_of_an_old_write_spares_the_new_value),
        TEST(deadlines_further_apart_than_32_bits_keep_their_order),
        TEST(setting_the_date_moves_no_deadline),
        TEST(a_deep_heap_gives_up_each_entry_at_its_own_millisecond),
        TEST(expiry_comes_in_small_batches),
        TEST(a_write_over_a_lapsed_entry_is_an_expiry_and_a_creation),
        TEST(reads_keep_an_idle_entry_until_its_ttl),
        TEST(a_peek_does_not_keep_an_idle_entry),
        TEST(a_touch_changes_only_the_settings_that_it_names),
        TEST(a_replacement_can_keep_the_deadline_and_never_creates),
        TEST(only_a_new_earliest_deadline_signals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
