// Values, conditions, counters, stamps, listeners and the commit hook.
#include "tests/unit/fixture.h"

static struct item hold(struct text key)
{
    struct item item;
    assert_true(cache_read(cache, &key, 1, true, &item) && item.stamp);
    return item;
}

static void an_entry_gives_back_its_key_labels_and_bytes(void **state UNUSED)
{
    OPEN();
    const char *longest = text_repeat("t", ITEM_LABEL_MAX);
    const char *pairs[][2] = {{"", ""},   {"application/json", ""}, {"application/json", "gzip"},
                              {"", "br"}, {"image/png", ""},        {longest, longest}};
    const size_t sizes[] = {0, 3, 1024, 65534, 65535, 65536, 300000};
    char *bytes = text_repeat("0123456", 50000);
    text_copy(bytes, TEXT("\0\xff\0"));
    struct text key = text_of(text_repeat("k", ITEM_KEY_MAX));
    for (size_t i = 0; i < COUNT_OF(pairs) * COUNT_OF(sizes); i++) {
        const char **pair = pairs[i % COUNT_OF(pairs)];
        struct item given = {
            key,
            {bytes, sizes[i / COUNT_OF(pairs)]},
            {text_of(pair[0]), text_of(pair[1])},
            .settings = {.ttl_ms = 5, .idle_ms = i % 2, .queue = {i % 3 ? 'q' : 0}}};
        struct cache_outcome outcome;
        assert_true(
            cache_succeeded(cache_apply(cache, &(struct change){.item = given}, NULL, &outcome)));
        struct item item = hold(key);
        assert_true(text_equals(item.key, key) && text_equals(item.value, given.value));
        assert_string_equal(item.labels.content_type.data, pair[0]);
        assert_true(text_equals(item.labels.content_encoding, given.labels.content_encoding));
        assert_int_equal(item.settings.idle_ms, given.settings.idle_ms);
        assert_string_equal(item.settings.queue, given.settings.queue);
        cache_release(cache, item.reference);
    }
}

static void a_value_outlives_its_entry_for_as_long_as_it_is_read(void **state UNUSED)
{
    OPEN();
    const char *value = text_repeat("v", 100000);
    put("a", value, 0);
    struct item first = hold(TEXT("a")), second = hold(TEXT("a"));
    assert_int_equal(cache_usage(cache).removed_bytes, 0);

    put("a", "new", 0);
    assert_true(cache_is_removed(cache, first.reference));
    assert_in_range(cache_usage(cache).bytes, 1, 100);
    cache_release(cache, first.reference);
    assert_in_range(cache_usage(cache).removed_bytes, 100000, 110000);
    assert_true(text_equals(second.value, text_of(value)));
    cache_release(cache, second.reference);
    assert_int_equal(cache_usage(cache).removed_bytes, 0);
}

static void a_value_that_is_being_read_is_never_overwritten_in_place(void **state UNUSED)
{
    OPEN();
    put("a", "old", 0);
    struct item item = hold(TEXT("a"));
    put("a", "new", 0);
    APPLY("a", NULL, CACHE_TOUCH, .idle_ms = 5);
    assert_true(text_equals(item.value, TEXT("old")));
    cache_release(cache, item.reference);
    assert_value("a", "new");
}

static void a_failed_condition_changes_nothing(void **state UNUSED)
{
    OPEN();
    put("a", "1", 100);
    uint64_t stamp = last.stamp, absent = 0;
    for (enum cache_action action = CACHE_STORE; action <= CACHE_TAKE; action++) {
        const char *value = action <= CACHE_REPLACE ? "2" : NULL;
        assert_int_equal(APPLY("a", value, action, .amount = 1, .if_stamp = &absent),
                         CACHE_PRECONDITION_FAILED);
        assert_value("a", "1");
        assert_true(last.stamp == stamp && last.ttl_ms == 100);
    }
    assert_int_equal(APPLY("a", "2", CACHE_STORE, .ttl_ms = 1, .if_stamp = &stamp), CACHE_OK);
    advance_ms(1);
    assert_int_equal(APPLY("a", "3", CACHE_STORE, .if_stamp = &absent), CACHE_CREATED);
}

static void a_take_hands_the_value_over_once(void **state UNUSED)
{
    OPEN();
    put("a", "1", 100);
    assert_int_equal(APPLY("a", NULL, CACHE_TAKE), CACHE_OK);
    assert_string_equal(last.value, "1");
    assert_int_equal(last.ttl_ms, 100);
    assert_int_equal(APPLY("a", NULL, CACHE_TAKE), CACHE_NOT_FOUND);
}

static void a_counter_keeps_the_deadline_of_its_creation(void **state UNUSED)
{
    OPEN();
    assert_int_equal(APPLY("n", NULL, CACHE_INCREMENT, .amount = 5, .ttl_ms = 100), CACHE_CREATED);
    advance_ms(99);
    assert_int_equal(APPLY("n", NULL, CACHE_INCREMENT, .amount = -7, .ttl_ms = 100), CACHE_OK);
    assert_int_equal(last.number, -2);
    advance_ms(1);
    assert_int_equal(APPLY("n", NULL, CACHE_INCREMENT, .amount = 1), CACHE_CREATED);
    assert_value("n", "1");
}

static void a_counter_is_a_64_bit_integer(void **state UNUSED)
{
    static const struct {
        const char *before;
        int64_t amount;
        enum cache_status status;
        const char *after;
    } cases[] = {
        {" 41\n", 1, CACHE_OK, "42"},
        {"9007199254740992", 1, CACHE_OK, "9007199254740993"},
        {"0", INT64_MIN, CACHE_OK, "-9223372036854775808"},
        {"9223372036854775807", 1, CACHE_OVERFLOW, "9223372036854775807"},
        {"-1", INT64_MIN, CACHE_OVERFLOW, "-1"},
        {"1.5", 1, CACHE_NOT_A_NUMBER, "1.5"},
        {"", 1, CACHE_NOT_A_NUMBER, ""},
    };
    OPEN();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        put("n", cases[i].before, 0);
        assert_int_equal(APPLY("n", NULL, CACHE_INCREMENT, .amount = cases[i].amount),
                         cases[i].status);
        assert_value("n", cases[i].after);
    }
}

static void stamps_never_repeat_when_the_date_is_set_back(void **state UNUSED)
{
    OPEN();
    uint64_t stamps[200], seed = 1;
    // The same few instants come round again and again.
    const uint64_t setbacks_ms[] = {0, 0, 500, 2000, HOUR_MS};
    for (size_t i = 0; i < COUNT_OF(stamps); i++) {
        uint64_t wall_ms = START_WALL_MS - setbacks_ms[random_below(&seed, COUNT_OF(setbacks_ms))];
        clock_set(START_MS * 1000, wall_ms * 1000);
        APPLY("a", NULL, CACHE_DELETE);
        put("a", "same", 0);
        stamps[i] = last.stamp;
        for (size_t earlier = 0; earlier < i; earlier++)
            assert_int_not_equal(stamps[earlier], stamps[i]);
        assert_in_range((last.stamp >> STAMP_SALT_BITS) / 1000, wall_ms, wall_ms + 1000);
    }
}

static void keep_times(void *context, const struct cache_removal *removal)
{
    uint64_t *times = context;
    times[0] = item_created_at_ms(removal->item);
    times[1] = removal->at;
}

static void each_listener_hears_each_removal_with_its_cause_and_times(void **state UNUSED)
{
    OPEN(.max_entries = 2);
    static uint64_t times[2];
    listen_to_removals();
    cache_add_listener(cache, keep_times, times);
    put("a", "1", 0);
    put("b", "2", 0);
    advance_ms(5);
    put("c", "3", 10);
    APPLY("b", NULL, CACHE_DELETE);
    advance_ms(50);
    reap();
    assert_heard("evicted a=1, deleted b=2, expired c=3");
    assert_int_equal(times[0], START_WALL_MS + 5);
    assert_int_equal(times[1], START_MS + 15);
    for (int cause = 0; cause < CACHE_CAUSES; cause++)
        assert_int_equal(cache_counts(cache).removals[cause], 1);
}

static void the_commit_hook_sees_changes_in_order_and_nothing_else(void **state UNUSED)
{
    OPEN(.max_entries = 1);
    watch_commits();
    put("a", "x", 0);
    get("a");
    APPLY("a", NULL, CACHE_INCREMENT);
    APPLY("b", NULL, CACHE_DELETE);
    APPLY("a", NULL, CACHE_TOUCH, .ttl_ms = 5);
    put("b", "1", 0);
    APPLY("b", NULL, CACHE_TAKE);
    assert_committed("store a, touch a, remove a, store b, remove b");
}

static void a_refused_commit_changes_nothing_but_expiry_goes_on(void **state UNUSED)
{
    OPEN(.max_entries = 1);
    watch_commits();
    listen_to_removals();
    put("a", "1", 100);
    uint64_t stamp = last.stamp;
    size_t bytes = cache_usage(cache).bytes;
    commits_fail = true;
    for (enum cache_action action = CACHE_STORE; action <= CACHE_TAKE; action++)
        if (action != CACHE_LIMIT)
            assert_int_equal(APPLY("a", action <= CACHE_REPLACE ? "2" : NULL, action, .idle_ms = 5),
                             CACHE_NOT_RECORDED);
    assert_int_equal(APPLY("needs room", "", CACHE_STORE), CACHE_NOT_RECORDED);
    assert_int_equal(evict(), CACHE_NOT_RECORDED);
    assert_int_equal(purge(""), 0);
    assert_value("a", "1");
    assert_true(last.stamp == stamp && last.ttl_ms == 100);
    assert_int_equal(cache_usage(cache).bytes, bytes);
    assert_int_equal(cache_counts(cache).puts, 1);

    advance_ms(100);
    reap();
    assert_heard("expired a=1");
}

static void reads_of_an_idle_entry_are_committed_once_per_tenth(void **state UNUSED)
{
    OPEN();
    watch_commits();
    APPLY("a", "1", CACHE_STORE, .idle_ms = 1000);
    for (int ms = 0; ms < 299; ms++) {
        advance_ms(1);
        get("a");
    }
    assert_committed("store a, touch a, touch a");
}

static void a_replay_keeps_its_stamp_and_can_extend_what_has_lapsed(void **state UNUSED)
{
    OPEN();
    listen_to_removals();
    struct item past = {TEXT("a"), TEXT("1"), .stamp = 12345,
                        .settings = {.deadline = START_MS - 5, .fixed_deadline = START_MS - 5}};
    struct item later = {TEXT("a"), .settings = {.deadline = START_MS + 5, .idle_ms = 60}};
    struct buffer none = {0};
    cache_set_phase(cache, CACHE_REPLAYING);
    assert_int_equal(cache_restore(cache, &(struct record){RECORD_STORE, .item = &past}, &none),
                     CACHE_OK);
    assert_int_equal(cache_restore(cache, &(struct record){RECORD_TOUCH, .item = &later}, &none),
                     CACHE_OK);
    cache_set_phase(cache, CACHE_SERVING);
    assert_value("a", "1");
    assert_true(last.stamp == 12345 && last.ttl_ms == 5);
    assert_true(get("a") && last.ttl_ms == 60);
    assert_heard("");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(an_entry_gives_back_its_key_labels_and_bytes),
        TEST(a_value_outlives_its_entry_for_as_long_as_it_is_read),
        TEST(a_value_that_is_being_read_is_never_overwritten_in_place),
        TEST(a_failed_condition_changes_nothing),
        TEST(a_take_hands_the_value_over_once),
        TEST(a_counter_keeps_the_deadline_of_its_creation),
        TEST(a_counter_is_a_64_bit_integer),
        TEST(stamps_never_repeat_when_the_date_is_set_back),
        TEST(each_listener_hears_each_removal_with_its_cause_and_times),
        TEST(the_commit_hook_sees_changes_in_order_and_nothing_else),
        TEST(a_refused_commit_changes_nothing_but_expiry_goes_on),
        TEST(reads_of_an_idle_entry_are_committed_once_per_tenth),
        TEST(a_replay_keeps_its_stamp_and_can_extend_what_has_lapsed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
