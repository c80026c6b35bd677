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
    assert_in_range(cache_usage(cache).bytes, 4000, 40000);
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
    assert_int_equal(APPLY("k0", text_repeat("v", MIB), CACHE_STORE), CACHE_NO_MEMORY);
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
        assert_true(status == CACHE_OK || (status == CACHE_NO_MEMORY && size > limit * 2 / 3));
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

static int rival_turns;

// Stands for other threads, which store as much as has just been evicted.
static void fill_what_came_free(void *value, uint64_t detail UNUSED)
{
    static bool is_filling;
    if (is_filling || !rival_turns)
        return;
    is_filling = true;
    fill(text("rival%d/", rival_turns--), 100, value, 0);
    is_filling = false;
}

static void small_writes_cannot_starve_a_large_one(void **state UNUSED)
{
    OPEN(.max_memory = 16 * MIB);
    char *small = text_repeat("v", MIB / 100);
    fill("k", 2000, small, 0);
    cache_on(cache, CACHE_SHRANK, fill_what_came_free, small);
    rival_turns = 100;
    put("large", text_repeat("v", 4 * MIB), 0);
    int turns_taken = 100 - rival_turns;
    rival_turns = 0;
    assert_in_range(turns_taken, 1, 10);
    assert_in_range(cache_usage(cache).bytes, 16 * MIB - 100 * KIB, 16 * MIB);
}

static void refuse_commits(void *is_armed, uint64_t detail UNUSED)
{
    commits_fail = *(bool *)is_armed;
}

static void a_large_write_that_fails_half_way_gives_its_room_back(void **state UNUSED)
{
    OPEN(.max_memory = 16 * MIB);
    fill("k", 200, text_repeat("v", 100 * KIB), 0);
    watch_commits();
    static bool is_armed = true;
    cache_on(cache, CACHE_SHRANK, refuse_commits, &is_armed);
    enum cache_status status = APPLY("large", text_repeat("v", 4 * MIB), CACHE_STORE);
    is_armed = false;
    assert_int_equal(status, CACHE_NOT_RECORDED);
    commits_fail = false;
    purge("");
    assert_int_equal(cache_usage(cache).bytes, 0);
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

static void a_write_that_finds_no_room_leaves_no_bytes_behind(void **state UNUSED)
{
    OPEN(.max_entries = 10000);
    watch_commits();
    for (size_t i = 0; i < 1100; i++) {
        cache_set_ceiling(cache, SIZE_MAX);
        commits_fail = false;
        put(numbered("k", i), "", 0);
        size_t bytes = cache_usage(cache).bytes;
        cache_set_ceiling(cache, bytes);
        commits_fail = true; // so that nothing can be evicted
        APPLY("refused", "", CACHE_STORE);
        assert_in_range(cache_usage(cache).bytes, 0, bytes);
    }
}

static void a_lowered_ceiling_holds_from_the_next_write(void **state UNUSED)
{
    OPEN(.max_memory = 8 * MIB);
    const char *value = text_repeat("v", 10000);
    fill("k", 500, value, 0);
    cache_set_ceiling(cache, MIB);
    put("next", value, 0);
    assert_in_range(cache_usage(cache).bytes, MIB - 30000, MIB);
    cache_set_ceiling(cache, SIZE_MAX);
    assert_int_equal(cache_usage(cache).ceiling, 8 * MIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(bytes_follow_the_entries_up_and_down),
        TEST(no_write_takes_the_cache_past_its_memory),
        TEST(a_value_that_can_never_fit_evicts_nothing),
        TEST(values_near_the_limit_are_stored_or_refused_but_never_hang),
        TEST(a_growing_value_never_evicts_its_own_key),
        TEST(small_writes_cannot_starve_a_large_one),
        TEST(a_large_write_that_fails_half_way_gives_its_room_back),
        TEST(what_has_lapsed_goes_before_any_victim),
        TEST(the_entry_limit_is_global_across_shards),
        TEST(a_write_that_finds_no_room_leaves_no_bytes_behind),
        TEST(a_lowered_ceiling_holds_from_the_next_write),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
