// The entry limit, the memory limit, and what bytes are counted.
#include "tests/unit/fixture.h"

static void bytes_follow_the_entries_up_and_down(void **state UNUSED)
{
    enum {
        KEYS = 10000
    };
    OPEN(.max_entries = KEYS);
    assert_int_equal(cache_usage(cache).bytes, 0);
    fill("k", KEYS, text_repeat("v", 1000), HOUR_MS);
    assert_in_range(cache_usage(cache).bytes / KEYS, 1040, 1100);
    fill("k", KEYS, "", HOUR_MS);
    assert_in_range(cache_usage(cache).bytes / KEYS, 40, 100);
    for (size_t i = 100; i < KEYS; i++)
        APPLY(numbered("k", i), NULL, CACHE_DELETE);
    assert_in_range(cache_usage(cache).bytes, 4000, 10000);
}

static void no_write_takes_the_cache_past_its_memory(void **state UNUSED)
{
    for (enum cache_policy policy = CACHE_LRU; policy <= CACHE_S3FIFO; policy++) {
        OPEN(.max_memory = 4 * MIB, .policy = policy);
        const char *longest = text_repeat("v", MIB);
        uint64_t seed = 1;
        for (int i = 0; i < 5000; i++) {
            size_t size = random_below(&seed, i % 100 ? 2000 : MIB);
            const char *key = numbered("k", random_below(&seed, 3000));
            put(key, longest + MIB - size, random_below(&seed, 2) * HOUR_MS);
            assert_true(peek(key));
            assert_in_range(cache_usage(cache).bytes, i > 2000 ? 2 * MIB : 0, 4 * MIB);
        }
    }
}

static void a_value_that_can_never_fit_evicts_nothing(void **state UNUSED)
{
    OPEN(.max_memory = MIB);
    fill("k", 10, "old", 0);
    assert_int_equal(APPLY("k0", text_repeat("v", MIB), CACHE_STORE), CACHE_NO_ROOM);
    assert_size(10);
    assert_value("k0", "old");
}

static void values_near_the_limit_are_stored_or_refused_but_never_hang(void **state UNUSED)
{
    const size_t limit = 64 * KIB;
    OPEN(.max_memory = limit);
    const char *longest = text_repeat("v", limit);
    for (size_t size = limit / 2; size <= limit; size += 97) {
        APPLY("k0", NULL, CACHE_DELETE);
        fill("k", 150, "", HOUR_MS);
        enum cache_status status = APPLY("k0", longest + limit - size, CACHE_STORE, .idle_ms = 5);
        assert_true(status == CACHE_OK || (status == CACHE_NO_ROOM && size > limit * 9 / 10));
        assert_in_range(cache_usage(cache).bytes, 0, limit);
    }
}

static void a_growing_value_never_evicts_its_own_key(void **state UNUSED)
{
    for (enum cache_policy policy = CACHE_LRU; policy <= CACHE_S3FIFO; policy++) {
        OPEN(.max_memory = MIB, .policy = policy);
        fill("k", 9, text_repeat("v", 100 * KIB), 0);
        assert_int_equal(APPLY("k0", text_repeat("w", 250 * KIB), CACHE_REPLACE), CACHE_OK);
        assert_size(8);
    }
}

static struct change large_change(size_t size)
{
    return (struct change){.item = {TEXT("large"), .value = text_of(text_repeat("v", size))}};
}

static void a_large_write_makes_room_in_slices_that_small_ones_cannot_take(void **state UNUSED)
{
    OPEN(.max_memory = 16 * MIB);
    const char *small = text_repeat("v", 1000);
    fill("k", 20000, small, 0);
    struct change change = large_change(4 * MIB);
    struct cache_outcome outcome;
    int slices = 1;
    for (;; slices++) {
        size_t before = cache_counts(cache).removals[CACHE_EVICTED];
        enum cache_status status = cache_apply(cache, &change, NULL, &outcome);
        assert_in_range(cache_counts(cache).removals[CACHE_EVICTED] - before, 0, 256);
        if (status == CACHE_CREATED)
            break;
        assert_int_equal(status, CACHE_AGAIN);
        CHECK(slices < 1000, "the large write starves");
        fill(text("rival%d/", slices), 100, small, 0);
    }
    assert_true(slices > 10);
    assert_in_range(cache_usage(cache).bytes, 16 * MIB - 100 * KIB, 16 * MIB);
}

static void a_large_write_that_ends_half_way_gives_its_room_back(void **state UNUSED)
{
    for (int is_refused = 0; is_refused <= 1; is_refused++) {
        OPEN(.max_memory = 16 * MIB);
        fill("k", 20000, text_repeat("v", 1000), 0);
        watch_commits();
        struct change change = large_change(4 * MIB);
        struct cache_outcome outcome;
        assert_int_equal(cache_apply(cache, &change, NULL, &outcome), CACHE_AGAIN);
        commits_fail = true;
        if (is_refused)
            assert_int_equal(cache_apply(cache, &change, NULL, &outcome), CACHE_NOT_RECORDED);
        else
            cache_abandon(cache, &change);
        commits_fail = false;
        purge("");
        assert_int_equal(cache_usage(cache).bytes, 0);
    }
}

static void nothing_is_evicted_for_a_write_that_would_not_be_recorded(void **state UNUSED)
{
    OPEN(.max_memory = MIB);
    fill("k", 2000, text_repeat("v", 1000), 0);
    struct cache_usage before = cache_usage(cache);
    watch_commits();
    commits_fail = true;
    assert_int_equal(APPLY("new", text_repeat("v", 200 * KIB), CACHE_STORE), CACHE_NOT_RECORDED);
    assert_size(before.size);
    assert_int_equal(cache_usage(cache).bytes, before.bytes);
}

static void what_has_lapsed_goes_before_any_victim(void **state UNUSED)
{
    OPEN(.max_entries = 2);
    listen_to_removals();
    put("oldest", "1", 0);
    put("brief", "2", 5);
    advance_ms(5);
    put("new", "3", 0);
    assert_heard("expired brief=2");
    put("new", "4", 0);
    assert_heard("");
}

static void the_entry_limit_is_global_across_shards(void **state UNUSED)
{
    OPEN(.max_entries = 10001);
    fill("k", 10001, "", 0);
    assert_size(10001);
    fill("more", 500, "", 0);
    assert_size(10001);
    assert_int_equal(cache_counts(cache).removals[CACHE_EVICTED], 500);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(bytes_follow_the_entries_up_and_down),
        TEST(no_write_takes_the_cache_past_its_memory),
        TEST(a_value_that_can_never_fit_evicts_nothing),
        TEST(values_near_the_limit_are_stored_or_refused_but_never_hang),
        TEST(a_growing_value_never_evicts_its_own_key),
        TEST(a_large_write_makes_room_in_slices_that_small_ones_cannot_take),
        TEST(a_large_write_that_ends_half_way_gives_its_room_back),
        TEST(nothing_is_evicted_for_a_write_that_would_not_be_recorded),
        TEST(what_has_lapsed_goes_before_any_victim),
        TEST(the_entry_limit_is_global_across_shards),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
