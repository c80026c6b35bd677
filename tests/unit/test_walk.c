// Walks and purges, while the tables change under them.
#include <stdlib.h>

#include "tests/unit/fixture.h"

#define KEPT 2000
#define STEPS_MAX 100000

struct tally {
    unsigned visits[KEPT];
    size_t most; // for each step; 0 for any number
};

static void count_visit(void *context, const struct item *item)
{
    struct tally *tally = context;
    char key[32] = "";
    text_copy(key, item->key);
    tally->visits[strtoul(key + strlen("kept"), NULL, 10)]++;
}

static void walk_kept(struct tally *tally, uint64_t cursor, void (*between_steps)(void))
{
    for (int step = 0; cursor != CACHE_WALK_END; step++) {
        CHECK(step < STEPS_MAX, "the walk does not end");
        cache_walk(cache, &cursor, TEXT("kept"), tally->most ?: SIZE_MAX, count_visit, tally);
        if (between_steps)
            between_steps();
    }
}

static size_t others;

// The kept keys lie scattered among the others.
static void open_mixed(size_t max_entries)
{
    OPEN(.max_entries = max_entries);
    others = 0;
    for (size_t i = 0; i < KEPT; i++) {
        put(numbered("kept", i), "", 0);
        for (int j = 0; j < 3; j++)
            put(numbered("other", others++), "", 0);
    }
}

static void a_quiet_walk_meets_each_entry_once_however_it_is_stopped(void **state UNUSED)
{
    open_mixed(0);
    const unsigned stops[] = {0, 1, 7};
    for (size_t i = 0; i < COUNT_OF(stops); i++) {
        struct tally tally = {.most = stops[i]};
        walk_kept(&tally, CACHE_WALK_START, NULL);
        for (size_t key = 0; key < KEPT; key++)
            assert_int_equal(tally.visits[key], 1);
    }
}

static void add_others(void)
{
    for (int i = 0; i < 60; i++)
        put(numbered("other", others++), "", 0);
}

static void delete_others(void)
{
    for (int i = 0; i < 100 && others; i++)
        APPLY(numbered("other", 3 * (size_t)KEPT - others--), NULL, CACHE_DELETE);
}

static void walk_while(void (*change)(void))
{
    for (size_t max_entries = 0; max_entries <= 10000; max_entries += 10000) {
        open_mixed(max_entries);
        cache_enforce_max_entries(cache, false);
        struct tally tally = {.most = max_entries ? 5 : 0};
        walk_kept(&tally, CACHE_WALK_START, change);
        for (size_t key = 0; key < KEPT; key++)
            CHECK(tally.visits[key] == 1, "met kept%zu %u times", key, tally.visits[key]);
    }
}

static void a_walk_misses_nothing_while_the_table_grows(void **state UNUSED)
{
    walk_while(add_others);
    assert_true(cache_usage(cache).size > 7 * (size_t)KEPT);
}

static void a_walk_misses_nothing_while_the_table_shrinks(void **state UNUSED)
{
    walk_while(delete_others);
    assert_size(KEPT);
}

static void any_number_is_a_safe_cursor(void **state UNUSED)
{
    OPEN();
    fill("kept", 100, "", 0);
    uint64_t seed = 1;
    for (int bits = 0; bits < 64; bits++) {
        struct tally tally = {0};
        walk_kept(&tally, (1ULL << bits) + random_below(&seed, 1ULL << bits), NULL);
        for (size_t key = 0; key < 100; key++)
            assert_in_range(tally.visits[key], 0, 1);
    }
}

static void a_purge_takes_its_prefix_and_counts_only_the_live(void **state UNUSED)
{
    open_mixed(0);
    fill("other/lapsed", 100, "", 1);
    put("othe", "", 0);
    advance_ms(1);
    assert_int_equal(purge("other"), others);
    assert_size(KEPT + 1);
    assert_int_equal(count_present("kept", 0, KEPT), KEPT);
    assert_int_equal(cache_counts(cache).removals[CACHE_DELETED], others);
    assert_int_equal(cache_counts(cache).removals[CACHE_EXPIRED], 100);
}

static void a_purge_goes_in_small_steps(void **state UNUSED)
{
    const char *prefixes[] = {"other", ""};
    open_mixed(10000);
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        struct purge progress = {.prefix = text_of(prefixes[i])};
        for (enum cache_status status = CACHE_AGAIN; status != CACHE_OK;) {
            size_t before = cache_usage(cache).size;
            status = cache_purge(cache, &progress, NULL);
            assert_true(status == CACHE_OK || status == CACHE_AGAIN);
            assert_in_range(before - cache_usage(cache).size, 0, 256);
        }
        assert_size(i ? 0 : KEPT);
    }
}

static void sweep_until_begun(struct purge *progress)
{
    while (progress->stage != PURGE_SWEEPING)
        assert_int_equal(cache_purge(cache, progress, NULL), CACHE_AGAIN);
}

static void a_sweep_takes_effect_at_its_one_record(void **state UNUSED)
{
    open_mixed(0);
    APPLY("timer", "t", CACHE_STORE, .ttl_ms = 5, .queue = "q");
    watch_commits();
    struct purge progress = {.prefix = TEXT("")};
    sweep_until_begun(&progress);
    assert_false(peek("kept7"));
    assert_int_equal(APPLY("kept8", NULL, CACHE_TOUCH, .ttl_ms = 5), CACHE_NOT_FOUND);
    assert_int_equal(APPLY("kept9", "new", CACHE_STORE), CACHE_CREATED);
    while (cache_purge(cache, &progress, NULL) == CACHE_AGAIN)
        continue;
    assert_committed("purge , store kept9");
    assert_int_equal(progress.deleted, KEPT + others);
    assert_int_equal(progress.kept, 1);
    assert_size(2);
    assert_value("kept9", "new");
}

static void the_next_sweep_finishes_one_that_was_abandoned(void **state UNUSED)
{
    open_mixed(0);
    struct purge abandoned = {.prefix = TEXT("")};
    sweep_until_begun(&abandoned);
    cache_abandon_purge(cache, &abandoned);
    fill("later", 10, "", 0);
    assert_int_equal(purge(""), 10);
    assert_size(0);
}

static void keep_key(void *context, const struct item *item)
{
    struct buffer *keys = context;
    buffer_append(keys, item->key);
    buffer_append(keys, (struct text){"", 1});
}

// Keys that a walk meets one after another have hashes that are close, and so crowd a small table.
static void keys_can_be_stored_again_in_the_order_of_a_walk(void **state UNUSED)
{
    OPEN(.max_entries = 10000);
    cache_enforce_max_entries(cache, false);
    fill("k", 100000, "", 0);
    struct buffer keys = {0};
    for (uint64_t cursor = CACHE_WALK_START; keys.length < 20000;)
        cache_walk(cache, &cursor, TEXT(""), SIZE_MAX, keep_key, &keys);
    assert_int_equal(purge("k"), 100000);
    pack();
    assert_in_range(extents_usage().used, 0, 200 * KIB);
    size_t count = 0;
    for (const char *key = keys.data; key < keys.data + keys.length;
         key += strlen(key) + 1, count++)
        put(key, "", 0);
    struct buffer again = {0};
    for (uint64_t cursor = CACHE_WALK_START; cursor != CACHE_WALK_END;)
        cache_walk(cache, &cursor, TEXT(""), 100, keep_key, &again);
    assert_int_equal(again.length, keys.length);
    assert_int_equal(purge("k"), count);
    buffer_free(&keys);
    buffer_free(&again);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_quiet_walk_meets_each_entry_once_however_it_is_stopped),
        TEST(a_walk_misses_nothing_while_the_table_grows),
        TEST(a_walk_misses_nothing_while_the_table_shrinks),
        TEST(any_number_is_a_safe_cursor),
        TEST(a_purge_takes_its_prefix_and_counts_only_the_live),
        TEST(a_purge_goes_in_small_steps),
        TEST(a_sweep_takes_effect_at_its_one_record),
        TEST(the_next_sweep_finishes_one_that_was_abandoned),
        TEST(keys_can_be_stored_again_in_the_order_of_a_walk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
