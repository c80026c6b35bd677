#include "tests/unit/fixture.h"

static struct {
    int count;
    uint64_t key_hash;
} ended;

static void note_end(void *context UNUSED, uint64_t key_hash)
{
    ended.count++;
    ended.key_hash = key_hash;
}

// Opens a cache in which "a" is leased for 100 ms and has a waiter.
static struct cache_lease lease_with_waiter(void)
{
    OPEN(.max_entries = 100);
    ended.count = 0;
    cache_on(cache, CACHE_LEASE_ENDED, note_end, NULL);
    struct cache_lease held, waited;
    assert_int_equal(lease_key("a", 100, &held), CACHE_LEASE_GRANTED);
    assert_int_equal(lease_key("a", 500, &waited), CACHE_LEASE_BUSY);
    assert_int_equal(waited.token, 0);
    assert_int_equal(waited.deadline, clock_now_ms() + 100);
    return held;
}

static void assert_lost(struct cache_lease lease)
{
    assert_int_equal(APPLY("a", "stale", CACHE_STORE, .lease = lease.token), CACHE_LEASE_LOST);
    assert_int_equal(cache_give_up_lease(cache, TEXT("a"), lease.token), CACHE_LEASE_LOST);
}

static void filling_a_lease_wakes_the_waiters_to_a_hit(void **state UNUSED)
{
    struct cache_lease lease = lease_with_waiter(), next;
    assert_size(0);
    assert_true(cache_usage(cache).lease_bytes > 0);
    assert_int_equal(APPLY("a", "1", CACHE_STORE, .lease = lease.token), CACHE_CREATED);
    assert_true(ended.count == 1 && ended.key_hash == lease.key_hash);
    assert_lost(lease);
    assert_int_equal(lease_key("a", 100, &next), CACHE_OK);
    assert_string_equal(last.value, "1");
}

static void any_write_or_delete_voids_a_lease(void **state UNUSED)
{
    const enum cache_action actions[] = {CACHE_STORE, CACHE_INCREMENT, CACHE_DELETE, CACHE_TAKE};
    for (size_t i = 0; i <= COUNT_OF(actions); i++) {
        struct cache_lease lease = lease_with_waiter();
        if (i < COUNT_OF(actions))
            APPLY("a", actions[i] == CACHE_STORE ? "1" : NULL, actions[i]);
        else
            purge("a");
        assert_int_equal(ended.count, 1);
        assert_lost(lease);
    }
}

static void what_does_not_change_the_key_leaves_its_lease(void **state UNUSED)
{
    struct cache_lease lease = lease_with_waiter();
    uint64_t wrong = lease.token + 1;
    APPLY("a", "1", CACHE_STORE, .precondition = stamp_is, .context = &wrong);
    APPLY("a", "1", CACHE_REPLACE);
    assert_lost((struct cache_lease){.token = wrong});
    assert_int_equal(APPLY("b", "1", CACHE_STORE, .lease = lease.token), CACHE_LEASE_LOST);
    purge("ab");
    watch_commits();
    commits_fail = true;
    assert_int_equal(APPLY("a", "1", CACHE_STORE, .lease = lease.token), CACHE_NOT_RECORDED);
    assert_int_equal(ended.count, 0);
    assert_int_equal(cache_give_up_lease(cache, TEXT("a"), lease.token), CACHE_OK);
    assert_int_equal(ended.count, 1);
}

static void a_lapsed_lease_passes_on_under_a_new_token(void **state UNUSED)
{
    struct cache_lease lease = lease_with_waiter(), next;
    advance_ms(99);
    assert_int_equal(lease_key("a", 0, &next), CACHE_LEASE_BUSY);
    advance_ms(1);
    assert_int_equal(lease_key("a", 0, &next), CACHE_NOT_FOUND);
    assert_int_equal(lease_key("a", 100, &next), CACHE_LEASE_GRANTED);
    assert_lost(lease);
    assert_int_equal(APPLY("a", "1", CACHE_STORE, .lease = next.token), CACHE_CREATED);
}

static void the_reaper_frees_abandoned_leases_silently(void **state UNUSED)
{
    struct cache_lease lease = lease_with_waiter();
    listen_to_removals();
    for (size_t i = 0; i < 500; i++)
        lease_key(numbered("k", i), 100, &lease);
    assert_int_equal(cache_counts(cache).leases, 501);
    assert_int_equal(cache_watch_deadline(cache), START_MS + 100);
    advance_ms(100);
    assert_int_equal(reap(), 0);
    assert_int_equal(cache_usage(cache).lease_bytes, 0);
    assert_heard("");
}

static void voiding_several_at_once_wakes_every_waiter(void **state UNUSED)
{
    struct cache_lease lease = lease_with_waiter();
    lease_key("b", 100, &lease);
    lease_key("b", 100, &lease);
    purge("");
    assert_true(ended.count == 1 && ended.key_hash == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(filling_a_lease_wakes_the_waiters_to_a_hit),
        TEST(any_write_or_delete_voids_a_lease),
        TEST(what_does_not_change_the_key_leaves_its_lease),
        TEST(a_lapsed_lease_passes_on_under_a_new_token),
        TEST(the_reaper_frees_abandoned_leases_silently),
        TEST(voiding_several_at_once_wakes_every_waiter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
