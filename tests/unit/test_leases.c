#include "tests/unit/fixture.h"

static struct waiter *waiter;

static struct waiter *wait_for(const char *key)
{
    struct waiter *joined = new_waiter();
    struct lease waited = {.key = text_of(key), .duration_ms = 500};
    struct item item;
    assert_int_equal(cache_get_or_lease(cache, &waited, joined, &item), CACHE_LEASE_BUSY);
    assert_int_equal(waited.token, 0);
    assert_int_equal(waited.deadline, clock_now_ms() + 100);
    return joined;
}

// Opens a cache in which "a" is leased for 100 ms and has a waiter.
static struct lease lease_with_waiter(void)
{
    OPEN(.max_entries = 100);
    struct lease held;
    assert_int_equal(lease_key("a", 100, &held), CACHE_LEASE_GRANTED);
    waiter = wait_for("a");
    return held;
}

static void assert_lost(struct lease lease)
{
    assert_int_equal(APPLY("a", "stale", CACHE_STORE, .lease = lease.token), CACHE_LEASE_LOST);
    assert_int_equal(cache_give_up_lease(cache, TEXT("a"), lease.token), CACHE_LEASE_LOST);
}

static void filling_a_lease_wakes_the_waiters_to_a_hit(void **state UNUSED)
{
    struct lease lease = lease_with_waiter(), next;
    assert_size(0);
    assert_true(cache_usage(cache).lease_bytes > 0);
    assert_int_equal(APPLY("a", "1", CACHE_STORE, .lease = lease.token), CACHE_CREATED);
    assert_true(was_woken(waiter));
    assert_lost(lease);
    assert_int_equal(lease_key("a", 100, &next), CACHE_OK);
    assert_string_equal(last.value, "1");
}

static void any_write_or_delete_voids_a_lease(void **state UNUSED)
{
    const enum cache_action actions[] = {CACHE_STORE, CACHE_INCREMENT, CACHE_DELETE, CACHE_TAKE};
    for (size_t i = 0; i <= COUNT_OF(actions); i++) {
        struct lease lease = lease_with_waiter();
        if (i < COUNT_OF(actions))
            APPLY("a", actions[i] == CACHE_STORE ? "1" : NULL, actions[i]);
        else
            purge("a");
        assert_true(was_woken(waiter));
        assert_lost(lease);
    }
}

static void what_does_not_change_the_key_leaves_its_lease(void **state UNUSED)
{
    struct lease lease = lease_with_waiter();
    uint64_t wrong = lease.token + 1;
    APPLY("a", "1", CACHE_STORE, .if_stamp = &wrong);
    APPLY("a", "1", CACHE_REPLACE);
    assert_lost((struct lease){.token = wrong});
    assert_int_equal(APPLY("b", "1", CACHE_STORE, .lease = lease.token), CACHE_LEASE_LOST);
    purge("ab");
    watch_commits();
    commits_fail = true;
    assert_int_equal(APPLY("a", "1", CACHE_STORE, .lease = lease.token), CACHE_NOT_RECORDED);
    assert_false(was_woken(waiter));
    assert_int_equal(cache_give_up_lease(cache, TEXT("a"), lease.token), CACHE_OK);
    assert_true(was_woken(waiter));
}

static void a_lapsed_lease_passes_on_under_a_new_token(void **state UNUSED)
{
    struct lease lease = lease_with_waiter(), next;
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
    struct lease lease = lease_with_waiter();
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
    struct lease lease = lease_with_waiter();
    lease_key("b", 100, &lease);
    struct waiter *other = wait_for("b");
    purge("");
    assert_true(was_woken(waiter) && was_woken(other));
}

// The token that a reader of "a" gets when it would refresh a value that is a second old.
static uint64_t read_to_refresh(void)
{
    struct lease lease = {TEXT("a"), 100, .refreshes = true, .refresh_ms = 1000};
    struct item item;
    assert_int_equal(cache_get_or_lease(cache, &lease, NULL, &item), CACHE_OK);
    cache_release(cache, item.reference);
    return lease.token;
}

static void one_reader_of_an_old_value_gets_to_refresh_it(void **state UNUSED)
{
    OPEN();
    put("a", "old", 0);
    advance_ms(999);
    assert_int_equal(read_to_refresh(), 0);
    advance_ms(1);
    uint64_t vanished = read_to_refresh();
    assert_true(vanished && !read_to_refresh());
    advance_ms(100);
    uint64_t token = read_to_refresh();
    assert_lost((struct lease){.token = vanished});
    assert_int_equal(APPLY("a", "new", CACHE_STORE, .lease = token), CACHE_OK);
    assert_int_equal(read_to_refresh(), 0);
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
        TEST(one_reader_of_an_old_value_gets_to_refresh_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
