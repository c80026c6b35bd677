// The monitors' threads sleep in real time, and act on the test's clock.
#include "service/base/units.h"
#include "service/monitor/capacity.h"
#include "service/monitor/janitor.h"
#include "service/monitor/ttl.h"
#include "tests/unit/fixture.h"

static struct ttl_monitor ttl;
static struct capacity_monitor capacity;

static void destroy(void *monitor)
{
    monitor_destroy(monitor);
}

static struct monitor *open_ttl(void)
{
    OPEN();
    assert_true(ttl_monitor_init(&ttl, cache));
    return scratch_keep(&ttl.monitor, destroy);
}

static struct monitor *open_capacity(size_t max_entries, size_t max_memory, const char *factor)
{
    uint64_t clear_factor;
    assert_null(units_parse_fraction(text_of(factor), &clear_factor));
    struct cache_options limits = {.max_memory = max_memory ?: GIB, .max_entries = max_entries};
    fixture_open(limits);
    assert_true(capacity_monitor_init(&capacity, cache, &limits, clear_factor));
    monitor_set_running(&capacity.monitor, false);
    return scratch_keep(&capacity.monitor, destroy);
}

static size_t run_once(struct monitor *monitor)
{
    struct monitor_pass pass = {0};
    while (monitor_process(monitor, &pass))
        continue;
    return pass.evicted;
}

static void a_pass_evicts_the_excess_and_the_headroom_oldest_first(void **state UNUSED)
{
    static const struct {
        size_t maximum;
        const char *factor;
        size_t size, evicted;
    } cases[] = {
        {100, "0.1", 110, 20}, {100, "0.29", 100, 29},    {100, "0.1", 99, 0},
        {100, "0", 100, 0},    {100, "0", 103, 3},        {10, "0.19", 10, 1},
        {1, "0.99", 1, 0},     {1000, "0.5", 1500, 1000},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct monitor *monitor = open_capacity(cases[i].maximum, 0, cases[i].factor);
        fill("k", cases[i].size, "", 0);
        assert_size(cases[i].size);
        assert_int_equal(run_once(monitor), cases[i].evicted);
        assert_size(cases[i].size - cases[i].evicted);
        assert_int_equal(count_present("k", 0, cases[i].evicted), 0);
        assert_int_equal(monitor->runs, 1);
        scratch_clear();
        cache = NULL;
    }
}

static void the_write_that_reaches_the_limit_wakes_the_monitor(void **state UNUSED)
{
    struct monitor *monitor = open_capacity(100, 0, "0.1");
    monitor_set_running(monitor, true);
    fill("k", 90, "", 0);
    for (size_t round = 1; round <= 20; round++) {
        fill(text("round%zu/", round), 10, "", 0);
        WAIT_UNTIL(monitor->runs == round);
        assert_size(90);
    }
}

static void a_start_catches_up_with_what_came_while_it_was_stopped(void **state UNUSED)
{
    struct monitor *monitor = open_capacity(100, 0, "0.1");
    fill("k", 500, "", 0);
    assert_false(monitor_is_running(monitor));
    monitor_set_running(monitor, true);
    monitor_set_running(monitor, true);
    assert_true(monitor_is_running(monitor));
    WAIT_UNTIL(monitor->runs == 1);
    assert_size(90);
}

static void memory_gets_headroom_too_and_its_limit_always_holds(void **state UNUSED)
{
    struct monitor *monitor = open_capacity(0, MIB, "0.25");
    const char *value = text_repeat("v", 1000);
    fill("k", 900, value, 0);
    assert_int_equal(run_once(monitor), 0);
    fill("k", 2000, value, 0);
    assert_in_range(cache_usage(cache).bytes, MIB - 6000, MIB);
    run_once(monitor);
    assert_in_range(cache_usage(cache).bytes, MIB * 3 / 4 - 6000, MIB * 3 / 4);
}

static void the_reaper_wakes_for_each_earlier_deadline(void **state UNUSED)
{
    monitor_set_running(open_ttl(), true);
    put("distant", "", HOUR_MS);
    // One lost wake-up leaves it asleep for the hour.
    for (size_t i = 0; i < 100; i++) {
        put(numbered("k", i), "", 1);
        advance_ms(1);
        WAIT_UNTIL(cache_usage(cache).size == 1);
    }
    assert_true(peek("distant"));
}

static void a_stopped_reaper_removes_nothing_until_asked(void **state UNUSED)
{
    struct monitor *monitor = open_ttl();
    monitor_set_running(monitor, true);
    monitor_set_running(monitor, false);
    fill("first", 200, "", 1);
    fill("second", 200, "", 10);
    advance_ms(4);
    sleep_ms(20);
    assert_int_equal(run_once(monitor), 200);
    assert_int_equal(ttl.lag.max_us, 3000);
    assert_int_equal(histogram_count_up_to(&ttl.lag, UINT64_MAX), 200);

    advance_ms(6);
    monitor_set_running(monitor, true);
    WAIT_UNTIL(cache_usage(cache).size == 0);
}

static uint64_t count_step(void *steps)
{
    ++*(_Atomic int *)steps;
    return CLOCK_NEVER;
}

static void destroy_thread(void *thread)
{
    background_destroy(thread);
}

static void a_thread_with_nothing_due_does_not_poll(void **state UNUSED)
{
    static _Atomic int steps;
    background_start(scratch_keep(background_create("test", count_step, &steps), destroy_thread));
    WAIT_UNTIL(steps > 0);
    sleep_ms(50);
    // A start that comes before the thread's first look is seen twice.
    assert_in_range(steps, 1, 2);
}

static void destroy_janitor(void *janitor)
{
    janitor_destroy(janitor);
}

static size_t extent_bytes(void)
{
    return extents_usage().used + extents_usage().spare;
}

static void the_janitor_gives_back_the_pages_of_what_has_left(void **state UNUSED)
{
    static struct janitor janitor;
    clock_set(0, 0);
    OPEN(.max_memory = 64 * MIB);
    assert_true(janitor_start(&janitor, cache));
    scratch_keep(&janitor, destroy_janitor);
    const char *value = text_repeat("v", 300);
    for (size_t i = 0; i < 100000; i++)
        put(numbered(i % 20 ? "gone" : "kept", i), value, 0);
    assert_true(extent_bytes() > 30 * MIB);
    purge("gone");
    WAIT_UNTIL(extent_bytes() < cache_usage(cache).bytes + 3 * MIB);
    assert_size(5000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_pass_evicts_the_excess_and_the_headroom_oldest_first),
        TEST(the_write_that_reaches_the_limit_wakes_the_monitor),
        TEST(a_start_catches_up_with_what_came_while_it_was_stopped),
        TEST(memory_gets_headroom_too_and_its_limit_always_holds),
        TEST(the_reaper_wakes_for_each_earlier_deadline),
        TEST(a_stopped_reaper_removes_nothing_until_asked),
        TEST(a_thread_with_nothing_due_does_not_poll),
        TEST(the_janitor_gives_back_the_pages_of_what_has_left),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
