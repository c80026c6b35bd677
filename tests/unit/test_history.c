// Which events a subscriber gets, and what they may take from the cache.
#include "service/events/history.h"
#include "tests/unit/fixture.h"

#define ALL_CAUSES ((1U << CACHE_CAUSES) - 1)
#define EXPIRED (1U << CACHE_EXPIRED)

static struct history *history;

static void destroy(void *created)
{
    history_destroy(created);
}

static void open_history(size_t max_memory, size_t buffer_bytes)
{
    OPEN(.max_memory = max_memory, .max_entries = max_memory ? 0 : 1000);
    history = scratch_keep(history_create(cache, buffer_bytes), destroy);
    assert_non_null(history);
}

static void leave(void *subscription)
{
    if (((struct subscription *)subscription)->own.feed)
        history_unsubscribe(history, subscription);
}

static struct subscription *resume(const char *prefix, unsigned causes, bool values,
                                   const uint64_t *from)
{
    struct subscription *subscription = scratch_alloc(sizeof *subscription);
    assert_true(history_subscribe(history, subscription,
                                  &(struct filter){text_of(prefix), causes, values}, from));
    return scratch_keep(subscription, leave);
}

static struct subscription *subscribe(bool values)
{
    return resume("", ALL_CAUSES, values, NULL);
}

static void expire(const char *key, const char *value)
{
    put(key, value, 1);
    advance_ms(1);
    reap();
}

struct seen {
    const char *text; // "gap a b=2", where only b came with its value; NULL to only count
    size_t events, values, gaps;
    struct event last;
};

static void see(void *context, const struct event *event)
{
    struct seen *seen = context;
    seen->events++;
    seen->values += event->has_value;
    seen->last = *event;
    if (seen->text)
        seen->text = text("%s %.*s%s%.*s", seen->text, TEXT_SHOWN(event->item.key),
                          event->has_value ? "=" : "", TEXT_SHOWN(event->item.value));
}

static struct seen catch_up(struct subscription *subscription, const char *start)
{
    struct seen seen = {.text = start};
    enum history_news news;
    while ((news = history_read(history, subscription, NULL, see, &seen)) != HISTORY_CAUGHT_UP) {
        seen.gaps += news == HISTORY_GAP;
        if (news == HISTORY_GAP && seen.text)
            seen.text = text("%s gap", seen.text);
    }
    return seen;
}

static const char *read_all(struct subscription *subscription)
{
    const char *seen = catch_up(subscription, "").text;
    return seen + (*seen == ' ');
}

static void events_come_in_order_and_can_be_read_again(void **state UNUSED)
{
    open_history(0, MIB);
    struct subscription *first = subscribe(true);
    expire("a", "1");
    assert_string_equal(read_all(first), "a=1");
    uint64_t after_a = first->position;
    put("b", "2", 0);
    evict();
    put("c", "deleted values are never shown", 0);
    APPLY("c", NULL, CACHE_DELETE);
    assert_string_equal(read_all(first), "b=2 c");
    assert_string_equal(read_all(first), "");
    assert_string_equal(read_all(resume("", ALL_CAUSES, true, &after_a)), "b=2 c");
}

static void an_event_has_unix_times(void **state UNUSED)
{
    open_history(0, MIB);
    struct subscription *subscription = subscribe(false);
    put("a", "1", 10);
    advance_ms(25);
    reap();
    struct event event = catch_up(subscription, NULL).last;
    assert_int_equal(event.cause, CACHE_EXPIRED);
    assert_int_equal(event.created_at, START_WALL_MS);
    assert_int_equal(event.at, START_WALL_MS + 10);
}

static void nothing_is_kept_that_no_filter_matches(void **state UNUSED)
{
    open_history(0, MIB);
    expire("unheard", "1");
    struct subscription *subscription = resume("cart/", EXPIRED, false, NULL);
    expire("other", "1");
    put("cart/deleted", "", 0);
    purge("");
    assert_int_equal(history_usage(history).bytes, 0);
    expire("cart/1", text_repeat("v", 10000));
    assert_in_range(history_usage(history).bytes, 1, 1000);
    assert_string_equal(read_all(subscription), "cart/1");
}

static void each_of_many_nested_filters_gets_just_its_own(void **state UNUSED)
{
    enum {
        FILTERS = 60,
        KEYS = 400
    };
    open_history(0, MIB);
    uint64_t seed = 1;
    const char *names[KEYS];
    struct subscription *subscriptions[FILTERS];
    for (size_t i = 0; i < KEYS; i++)
        names[i] = text("%.*s", (int)random_below(&seed, 5),
                        numbered("", 1000 + random_below(&seed, 300)));
    for (size_t i = 0; i < FILTERS; i++) {
        subscriptions[i] = resume(names[i], EXPIRED, i % 2, NULL);
        if (i % 4 == 0) // so that some filters are forgotten among the others
            leave(subscriptions[i]);
    }
    advance_ms(EVENTS_KEEP_MS + 2000);
    history_age(history);
    for (size_t i = 0; i < KEYS; i++)
        expire(text("%s.", names[i]), "");
    for (size_t i = 0; i < FILTERS; i++) {
        size_t expected = 0;
        for (size_t key = 0; key < KEYS; key++)
            expected += text_starts_with(text_of(names[key]), text_of(names[i]));
        if (i % 4)
            assert_int_equal(catch_up(subscriptions[i], NULL).events, expected);
    }
}

static void only_values_up_to_64_kib_are_carried(void **state UNUSED)
{
    open_history(0, KIB);
    struct subscription *subscription = subscribe(true);
    expire("over", text_repeat("v", 65537));
    assert_string_equal(read_all(subscription), "over");
    expire("fits", text_repeat("v", 65536));
    assert_memory_equal(read_all(subscription), "fits=vvv", 8);
}

static void all_of_a_full_cache_may_lapse_before_any_is_read(void **state UNUSED)
{
    const size_t sizes[] = {0, 100, 10000, EVENT_VALUE_MAX};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        open_history(20 * MIB, 2 * MIB); // the default share
        fill("k", 22 * MIB / (sizes[i] + 50), text_repeat("v", sizes[i]), 1);
        size_t size = cache_usage(cache).size;
        struct subscription *subscription = subscribe(true);
        advance_ms(1);
        reap();
        advance_ms(HOUR_MS);
        history_age(history);
        struct seen seen = catch_up(subscription, NULL);
        assert_true(seen.values == size && !seen.gaps);
        scratch_clear();
        cache = NULL;
    }
}

static void events_give_way_to_entries_down_to_the_buffer(void **state UNUSED)
{
    open_history(4 * MIB, 128 * KIB);
    const char *value = text_repeat("v", 1000);
    struct subscription *stalled = resume("k", EXPIRED, true, NULL);
    struct subscription *narrow = resume("k3000", EXPIRED, true, NULL);
    fill("k", 3500, value, 1);
    advance_ms(1);
    reap();
    assert_true(history_usage(history).bytes > 3 * MIB);

    size_t count = 0;
    while (cache_usage(cache).unused_bytes > 1100)
        put(numbered("new", count++), value, 0);
    assert_size(count);
    assert_in_range(history_usage(history).bytes, 100 * KIB, 128 * KIB + 1100);
    struct seen seen = catch_up(stalled, NULL);
    assert_true(seen.gaps == 1 && seen.events > 90);
    assert_memory_equal(read_all(narrow), "k3000=vvv", 9);
}

static void what_has_been_read_is_kept_only_up_to_the_buffer(void **state UNUSED)
{
    open_history(0, 64 * KIB);
    struct subscription *subscription = subscribe(true);
    for (size_t i = 0; i < 1000; i++) {
        expire(numbered("k", i), text_repeat("v", 1000));
        assert_int_equal(catch_up(subscription, NULL).events, 1);
    }
    assert_in_range(history_usage(history).bytes, 48 * KIB, 80 * KIB);
}

static void a_position_that_was_never_given_out_is_a_gap(void **state UNUSED)
{
    open_history(0, MIB);
    subscribe(false);
    expire("a", "");
    const uint64_t positions[] = {0, 12345, UINT64_MAX};
    for (size_t i = 0; i < COUNT_OF(positions); i++)
        assert_string_equal(read_all(resume("", ALL_CAUSES, false, &positions[i])), "gap a");
}

static void a_new_filter_resumes_from_a_wider_one(void **state UNUSED)
{
    open_history(0, MIB);
    uint64_t start = resume("a", EXPIRED, true, NULL)->position;
    expire("a1", "1");
    expire("a2", "2");
    struct subscription *narrower = resume("a2", EXPIRED, true, &start);
    struct subscription *wider = resume("a", ALL_CAUSES, true, &start);
    expire("a22", "3");
    assert_string_equal(read_all(narrower), "a2=2 a22=3");
    assert_string_equal(read_all(wider), "gap a1=1 a2=2 a22=3");
    assert_string_equal(read_all(resume("b", EXPIRED, true, &start)), "gap");
}

static void a_reader_may_stay_away_for_five_minutes_however_far_behind(void **state UNUSED)
{
    open_history(0, KIB);
    struct subscription *away = subscribe(false), *here = subscribe(false);
    uint64_t position = away->position;
    for (size_t i = 0; i < 500; i++)
        expire(numbered("k", i), "");
    advance_ms(HOUR_MS);
    leave(away);
    catch_up(here, NULL);
    advance_ms(EVENTS_KEEP_MS - 2);
    expire("last", "");
    history_age(history);
    struct seen seen = catch_up(resume("", ALL_CAUSES, false, &position), NULL);
    assert_true(seen.events == 501 && !seen.gaps);
}

static void a_filter_is_forgotten_once_nobody_may_come_back(void **state UNUSED)
{
    open_history(0, MIB);
    struct subscription *subscription = subscribe(false);
    uint64_t position = subscription->position;
    expire("a", "");
    advance_ms(HOUR_MS);
    leave(subscription);
    assert_true(history_usage(history).bytes > 0);
    advance_ms(EVENTS_KEEP_MS + 2000);
    history_age(history); // its thread sleeps in real time
    assert_int_equal(history_usage(history).bytes, 0);
    expire("unrecorded", "");
    subscription = resume("", ALL_CAUSES, false, &position);
    expire("c", "");
    assert_string_equal(read_all(subscription), "gap c");
}

static void a_reader_is_woken_only_for_its_own_events(void **state UNUSED)
{
    open_history(0, MIB);
    struct subscription *subscription = resume("a", EXPIRED, false, NULL);
    struct waiter *waiter = new_waiter();
    struct seen seen = {0};
    for (int round = 1; round <= 3; round++) {
        assert_int_equal(history_read(history, subscription, waiter, see, &seen),
                         HISTORY_CAUGHT_UP);
        expire("b", "");
        assert_false(was_woken(waiter));
        expire("a", "");
        assert_true(was_woken(waiter));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(events_come_in_order_and_can_be_read_again),
        TEST(an_event_has_unix_times),
        TEST(nothing_is_kept_that_no_filter_matches),
        TEST(each_of_many_nested_filters_gets_just_its_own),
        TEST(only_values_up_to_64_kib_are_carried),
        TEST(all_of_a_full_cache_may_lapse_before_any_is_read),
        TEST(events_give_way_to_entries_down_to_the_buffer),
        TEST(what_has_been_read_is_kept_only_up_to_the_buffer),
        TEST(a_position_that_was_never_given_out_is_a_gap),
        TEST(a_new_filter_resumes_from_a_wider_one),
        TEST(a_reader_may_stay_away_for_five_minutes_however_far_behind),
        TEST(a_filter_is_forgotten_once_nobody_may_come_back),
        TEST(a_reader_is_woken_only_for_its_own_events),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
