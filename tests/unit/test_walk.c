// Walks and purges, while the tables change under them.
#include <stdlib.h>

#include "tests/unit/fixture.h"

#define KEPT 2000
#define STEPS_MAX 100000

struct tally {
    unsigned visits[KEPT];
    unsigned stop_every, calls;
};

static bool count_visit(void *context, struct entry *entry,
                        const struct cache_expiry *expiry UNUSED, uint64_t ttl_ms UNUSED)
{
    struct tally *tally = context;
    if (tally->stop_every && ++tally->calls % tally->stop_every == 0)
        return false;
    char key[32] = "";
    memcpy(key, entry_key(entry).data, entry_key(entry).length);
    tally->visits[strtoul(key + strlen("kept"), NULL, 10)]++;
    return true;
}

static void walk_kept(struct tally *tally, uint64_t cursor, void (*between_steps)(void))
{
    for (int step = 0; cursor != CACHE_WALK_END; step++) {
        CHECK(step < STEPS_MAX, "the walk does not end");
        cache_walk(cache, &cursor, TEXT("kept"), count_visit, tally);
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
    const unsigned stops[] = {0, 2, 7};
    for (size_t i = 0; i < COUNT_OF(stops); i++) {
        struct tally tally = {.stop_every = stops[i]};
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

// The earliest first, so that the gaps open where the walk has yet to go.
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
        struct tally tally = {0};
        walk_kept(&tally, CACHE_WALK_START, change);
        for (size_t key = 0; key < KEPT; key++)
            CHECK(tally.visits[key] > 0, "missed kept%zu", key);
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
            assert_in_range(tally.visits[key], bits > 20, 1);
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
    open_mixed(10000);
    struct cache_purge progress = {TEXT(""), CACHE_WALK_START, CACHE_WALK_START, 0};
    while (progress.entries != CACHE_WALK_END) {
        size_t before = progress.deleted;
        assert_int_equal(cache_purge(cache, &progress), CACHE_OK);
        assert_in_range(progress.deleted - before, 0, 100);
    }
    assert_size(0);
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
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
