#include "service/events/history.h"
#include "tests/unit/fixture.h"

static struct history *history;
static uint64_t position;
static int wakes;

static void count_wake(void *context UNUSED)
{
    wakes++;
}

static void destroy(void *created)
{
    history_destroy(created);
}

static void open_history(size_t max_bytes)
{
    OPEN(.max_entries = 1000);
    wakes = 0;
    history = history_create(cache, max_bytes, count_wake, NULL);
    assert_non_null(history);
    scratch_keep(history, destroy);
}

static void expire(const char *key, const char *value)
{
    put(key, value, 1);
    advance_ms(1);
    reap();
}

// All that a reader at `position` gets: "gap a b=2", where only b came with its value.
static const char *read_all(void)
{
    const char *seen = "";
    for (;;) {
        struct event *event;
        bool gap;
        size_t count = history_read(history, &position, &event, 1, &gap);
        if (gap) {
            seen = text("%s gap", seen);
        } else if (count) {
            seen = text("%s %.*s%s%.*s", seen, TEXT_SHOWN(entry_key(event->entry)),
                        event->has_value ? "=" : "", TEXT_SHOWN(entry_value(event->entry)));
            event_release(event);
        } else {
            return seen + (*seen == ' ');
        }
    }
}

static void events_come_in_order_and_can_be_read_again(void **state UNUSED)
{
    open_history(MIB);
    uint64_t start = position = history_attach(history, true);
    expire("a", "1");
    put("b", "2", 0);
    cache_evict(cache);
    put("c", "deleted values are never shown", 0);
    APPLY("c", NULL, CACHE_DELETE);
    assert_string_equal(read_all(), "a=1 b=2 c");
    assert_string_equal(read_all(), "");
    position = start + 1;
    assert_string_equal(read_all(), "b=2 c");
}

static void an_event_has_unix_times_and_outlives_its_place(void **state UNUSED)
{
    open_history(4 * KIB);
    position = history_attach(history, true);
    put("a", "1", 10);
    advance_ms(25);
    reap();
    struct event *event;
    bool gap;
    assert_int_equal(history_read(history, &position, &event, 1, &gap), 1);
    fill("k", 500, "", 0);
    purge("k");
    assert_int_equal(event->cause, CACHE_EXPIRED);
    assert_int_equal(event->created_at, START_WALL_MS);
    assert_int_equal(event->at, START_WALL_MS + 10);
    assert_true(text_equals(entry_value(event->entry), TEXT("1")));
    event_release(event);
}

static void nothing_is_kept_for_nobody_nor_values_unasked(void **state UNUSED)
{
    open_history(MIB);
    expire("unheard", "1");
    assert_int_equal(history_usage(history).bytes, 0);
    position = history_attach(history, false);
    expire("a", "1");
    history_attach(history, true);
    history_detach(history, true);
    assert_int_equal(history_usage(history).readers, 1);
    expire("b", "2");
    assert_string_equal(read_all(), "a b=2");
    advance_ms(HISTORY_KEEP_MS);
    expire("c", "3");
    assert_string_equal(read_all(), "c");
}

static void only_values_up_to_64_kib_are_carried(void **state UNUSED)
{
    open_history(MIB);
    position = history_attach(history, true);
    expire("over", text_repeat("v", 65537));
    assert_string_equal(read_all(), "over");
    expire("fits", text_repeat("v", 65536));
    assert_memory_equal(read_all(), "fits=vvv", 8);
}

static void a_reader_that_falls_behind_gets_a_gap_and_then_the_newest(void **state UNUSED)
{
    open_history(KIB);
    position = history_attach(history, false);
    for (size_t i = 0; i < 100; i++) {
        expire(numbered("", i), "");
        assert_in_range(history_usage(history).bytes, 1, KIB);
    }
    const char *seen = read_all(), *expected = "";
    for (size_t i = 100; strlen(expected) + strlen("gap") < strlen(seen);)
        expected = text(" %zu%s", --i, expected);
    assert_string_equal(seen, text("gap%s", expected));
    assert_non_null(strstr(seen, "95 96 97 98 99"));

    position += 1000; // never given out
    assert_string_equal(read_all(), seen);
}

static void a_reader_may_come_back_for_five_minutes(void **state UNUSED)
{
    open_history(MIB);
    position = history_attach(history, true);
    history_detach(history, true);
    advance_ms(HISTORY_KEEP_MS - 2);
    expire("a", "1");
    history_attach(history, true);
    assert_string_equal(read_all(), "a=1");

    history_detach(history, true);
    advance_ms(HISTORY_KEEP_MS);
    expire("unrecorded", "2");
    history_attach(history, true);
    expire("c", "3");
    assert_string_equal(read_all(), "gap c=3");
}

static void a_long_absence_in_which_nothing_left_is_no_gap(void **state UNUSED)
{
    open_history(MIB);
    position = history_attach(history, false);
    expire("a", "");
    read_all();
    history_detach(history, false);
    advance_ms(HOUR_MS);
    history_attach(history, false);
    assert_string_equal(read_all(), "");
}

static void events_go_by_themselves_once_nobody_may_come_for_them(void **state UNUSED)
{
    open_history(MIB);
    history_attach(history, false);
    history_detach(history, false);
    advance_ms(HISTORY_KEEP_MS - 2);
    expire("a", "");
    assert_true(history_usage(history).bytes > 0);
    advance_ms(2000);
    WAIT_UNTIL(history_usage(history).bytes == 0);
}

static void the_waker_runs_once_for_each_time_a_reader_ran_dry(void **state UNUSED)
{
    open_history(MIB);
    position = history_attach(history, false);
    for (int round = 1; round <= 3; round++) {
        read_all();
        expire("a", "");
        expire("b", "");
        assert_int_equal(wakes, round);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(events_come_in_order_and_can_be_read_again),
        TEST(an_event_has_unix_times_and_outlives_its_place),
        TEST(nothing_is_kept_for_nobody_nor_values_unasked),
        TEST(only_values_up_to_64_kib_are_carried),
        TEST(a_reader_that_falls_behind_gets_a_gap_and_then_the_newest),
        TEST(a_reader_may_come_back_for_five_minutes),
        TEST(a_long_absence_in_which_nothing_left_is_no_gap),
        TEST(events_go_by_themselves_once_nobody_may_come_for_them),
        TEST(the_waker_runs_once_for_each_time_a_reader_ran_dry),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
