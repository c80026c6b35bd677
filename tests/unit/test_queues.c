// Pins, timers and jobs.
#include "tests/unit/fixture.h"

static void set_timer(const char *key, uint64_t ttl_ms)
{
    assert_true(cache_succeeded(APPLY(key, key, CACHE_STORE, .ttl_ms = ttl_ms, .queue = "q")));
}

static void pass(uint64_t milliseconds)
{
    advance_ms(milliseconds);
    reap();
}

static void pins_fill_three_quarters_and_outlast_any_traffic(void **state UNUSED)
{
    for (enum cache_policy policy = CACHE_LRU; policy <= CACHE_S3FIFO; policy++) {
        OPEN(.max_memory = MIB, .policy = policy);
        const char *value = text_repeat("v", 1000);
        fill("plain", 2000, value, 0);
        size_t count = 0;
        while (APPLY(numbered("pin", count), value, CACHE_STORE, .pin = true) == CACHE_CREATED)
            count++;
        assert_in_range(cache_usage(cache).pinned_bytes, 3 * MIB / 4 - 1200, 3 * MIB / 4);
        size_t size = cache_usage(cache).size;
        assert_int_equal(APPLY("plain1999", NULL, CACHE_TOUCH, .pin = true), CACHE_NO_ROOM);
        assert_int_equal(APPLY("pin0", text_repeat("v", 5000), CACHE_STORE, .pin = true),
                         CACHE_NO_ROOM);
        assert_size(size);
        put("large", text_repeat("v", 200 * KIB), 0);
        fill("more", 2000, value, 0);
        assert_int_equal(count_present("pin", 0, count + 1), count);
        assert_int_equal(APPLY("pin0", value, CACHE_STORE, .pin = true), CACHE_OK);
    }
}

static void a_pin_that_was_not_asked_for_is_never_a_reason_to_refuse(void **state UNUSED)
{
    OPEN(.max_entries = 8);
    const struct {
        size_t size;
        uint64_t ttl_ms;
        bool is_pinned;
    } cases[] = {{1025, 5, false}, {10, 0, false}, {1024, 5, true}, {0, 5, true}, {0, 5, false}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(APPLY(numbered("k", i), text_repeat("v", cases[i].size), CACHE_STORE,
                               .ttl_ms = cases[i].ttl_ms, .pins_if_room = true),
                         CACHE_CREATED);
        assert_int_equal(last.is_pinned, cases[i].is_pinned);
    }
}

static void a_timer_becomes_a_job_in_the_step_that_frees_its_key(void **state UNUSED)
{
    OPEN();
    listen_to_removals();
    set_timer("a", 10);
    uint64_t stamp = last.stamp;
    size_t bytes = cache_usage(cache).bytes;
    struct job job;
    pass(9);
    assert_false(claim_job("q", &job));
    advance_ms(5);
    assert_int_equal(APPLY("a", NULL, CACHE_TAKE), CACHE_NOT_FOUND);
    assert_heard("expired a=a");
    assert_size(0);
    assert_int_equal(cache_usage(cache).pinned_bytes, bytes);
    assert_int_equal(figures_of("q").oldest_ready_ms, 4);
    set_timer("a", 10);
    assert_true(claim_job("q", &job));
    assert_true(job.receipt.id == stamp && job.receipt.attempt == 1 && job.at == START_MS + 10);
    assert_true(settle_job("q", job.receipt, ACKNOWLEDGE));
    assert_int_equal(APPLY("a", NULL, CACHE_TAKE), CACHE_OK);
    pass(100);
    assert_false(claim_job("q", &job));
}

static void a_timer_cannot_lose_its_deadline_or_its_pin(void **state UNUSED)
{
    OPEN();
    assert_int_equal(APPLY("a", "", CACHE_STORE, .queue = "q"), CACHE_BAD_TIMER);
    set_timer("a", 10);
    assert_int_equal(APPLY("a", NULL, CACHE_TOUCH, .keeps = KEEP_QUEUE | KEEP_PIN),
                     CACHE_BAD_TIMER);
    assert_int_equal(APPLY("a", NULL, CACHE_TOUCH, .ttl_ms = 5, .keeps = KEEP_QUEUE),
                     CACHE_BAD_TIMER);
    assert_int_equal(APPLY("a", text_repeat("v", MIB + 1), CACHE_STORE, .ttl_ms = 5,
                           .keeps = KEEP_QUEUE | KEEP_PIN),
                     CACHE_TIMER_TOO_LARGE);
    assert_true(peek("a") && last.ttl_ms == 10 && last.is_pinned);
    assert_int_equal(figures_of("q").scheduled, 1);
}

static void a_receipt_is_good_until_the_job_is_claimed_again(void **state UNUSED)
{
    OPEN();
    set_timer("a", 1);
    pass(1);
    struct job first, second;
    assert_true(claim_job("q", &first));
    pass(99);
    assert_false(claim_job("q", &second));
    pass(1);
    assert_true(settle_job("q", first.receipt, 50));
    pass(49);
    assert_false(claim_job("q", &second));
    advance_ms(1); // a claim does not need the reaper
    assert_true(claim_job("q", &second) && second.receipt.attempt == 2);
    assert_false(settle_job("q", first.receipt, ACKNOWLEDGE));
    assert_false(settle_job("other", second.receipt, ACKNOWLEDGE));
    assert_true(settle_job("q", second.receipt, ACKNOWLEDGE));
    assert_false(settle_job("q", second.receipt, ACKNOWLEDGE));
}

static struct claim *wait_for_a_job(struct waiter *waiter)
{
    struct claim *claim = scratch_alloc(sizeof *claim);
    *claim = (struct claim){.name = "q", .limit = 1, .lease_ms = 100};
    assert_int_equal(cache_claim(cache, claim, waiter), CACHE_NOT_FOUND);
    return claim;
}

static void a_job_wakes_one_claim_which_passes_the_turn_on_if_it_leaves(void **state UNUSED)
{
    OPEN();
    struct waiter *waiters[3];
    struct claim *claims[3];
    for (size_t i = 0; i < 3; i++)
        claims[i] = wait_for_a_job(waiters[i] = new_waiter());
    set_timer("a", 1);
    pass(1);
    for (size_t i = 0; i < 3; i++) {
        for (size_t each = i; each < 3; each++)
            assert_int_equal(was_woken(waiters[each]), each == i);
        cache_end_claim(cache, claims[i]);
    }
}

static void there_may_be_a_thousand_queues_and_their_dead_letters(void **state UNUSED)
{
    OPEN();
    for (size_t i = 0; i < QUEUES_MAX; i++)
        assert_int_equal(
            APPLY(text("k%zu", i), "", CACHE_STORE, .ttl_ms = 1, .queue = numbered("q", i)),
            CACHE_CREATED);
    assert_int_equal(APPLY("a", "", CACHE_STORE, .ttl_ms = 1, .queue = "more"),
                     CACHE_TOO_MANY_QUEUES);
    pass(1);
    struct job job;
    assert_true(claim_job("q7", &job) && settle_job("q7", job.receipt, 0));
    struct claim claim = {.name = "q7", .limit = 1, .lease_ms = 100, .max_attempts = 1};
    assert_int_equal(cache_claim(cache, &claim, NULL), CACHE_NOT_FOUND);
    cache_end_claim(cache, &claim);
    buffer_free(&claim.jobs);
    assert_true(claim_job("q7.dead", &job) && settle_job("q7.dead", job.receipt, ACKNOWLEDGE));
    assert_int_equal(APPLY("a", "", CACHE_STORE, .ttl_ms = 1, .queue = "more"), CACHE_CREATED);
}

static void jobs_move_when_their_pages_are_packed(void **state UNUSED)
{
    enum {
        JOBS = 5000
    };
    OPEN();
    for (size_t i = 0; i < JOBS; i++)
        APPLY(numbered("k", JOBS + i), text("%0300zu", i), CACHE_STORE, .ttl_ms = 1 + i,
              .queue = i % 10 ? "gone" : "q");
    pass(JOBS);
    struct job job;
    for (size_t i = 0; i < JOBS / 20; i++)
        assert_true(claim_job("q", &job));
    assert_int_equal(drop_jobs("gone"), JOBS / 10 * 9);
    size_t holes = cache_usage(cache).hole_bytes;
    pack();
    assert_in_range(cache_usage(cache).hole_bytes, 0, holes / 20);
    for (size_t i = JOBS / 2; i < JOBS; i += 10) {
        assert_true(claim_job("q", &job) && settle_job("q", job.receipt, ACKNOWLEDGE));
        assert_string_equal(job.key, numbered("k", JOBS + i));
    }
    pass(100);
    assert_int_equal(figures_of("q").ready, JOBS / 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(pins_fill_three_quarters_and_outlast_any_traffic),
        TEST(a_pin_that_was_not_asked_for_is_never_a_reason_to_refuse),
        TEST(a_timer_becomes_a_job_in_the_step_that_frees_its_key),
        TEST(a_timer_cannot_lose_its_deadline_or_its_pin),
        TEST(a_receipt_is_good_until_the_job_is_claimed_again),
        TEST(a_job_wakes_one_claim_which_passes_the_turn_on_if_it_leaves),
        TEST(there_may_be_a_thousand_queues_and_their_dead_letters),
        TEST(jobs_move_when_their_pages_are_packed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
