// How much the embedded store keeps for subscribers that are slow, narrow or away.
#include "tests/support/support.h"

#include <stdlib.h>
#include <string.h>

// The keys PREFIX0 to PREFIX(count - 1) each come once, with this value or none.
static void assert_all_expire(struct stream *stream, const char *prefix, int count,
                              const char *value)
{
    bool *seen = scratch_alloc((size_t)count);
    for (int i = 0; i < count; i++) {
        const cJSON *event = assert_event(stream, "expired")->json;
        long number = strtol(json_string(event, "key") + strlen(prefix), NULL, 10);
        assert_in_range(number, 0, count - 1);
        assert_false(seen[number]);
        seen[number] = true;
        if (value)
            assert_string_equal(json_string(event, "value"), value);
    }
}

static void a_full_cache_may_lapse_at_once_before_anything_is_read(void **state UNUSED)
{
    struct server *server = server_start("--max-memory", "16m", "--event-buffer", "64k");
    struct stream *stream = stream_subscribe(server, "values=true");
    const char *value = text_repeat("v", 1000);
    assert_status(POST(server, "/monitors/ttl/stop"), 200);
    keys_fill(server, "a", 14000, value, "1ms");
    assert_status(POST(server, "/monitors/ttl/start"), 200);
    WAIT_UNTIL(stats_number(server, "size") == 0);
    assert_all_expire(stream, "a", 14000, value);
}

static void events_give_way_to_entries_and_a_narrow_filter_keeps_its_own(void **state UNUSED)
{
    struct server *server = server_start("--max-memory", "16m", "--event-buffer", "256k");
    struct stream *stalled = stream_subscribe(server, "values=true");
    struct stream *narrow = stream_open(server, "/events?prefix=cart/&values=true");
    const char *left_at = assert_event(narrow, "ready")->id, *value = text_repeat("v", 1000);
    stream_close(narrow);
    keys_fill(server, "cart/", 100, "books", "1ms");
    keys_fill(server, "noise", 12000, value, "1ms");
    WAIT_UNTIL(stats_number(server, "size") == 0);

    keys_fill(server, "live", 14000, value, "0");
    assert_int_equal(stats_number(server, "evictions.capacity"), 0);
    assert_in_range(stats_number(server, "bytes") + stats_number(server, "events.history_bytes"), 0,
                    16 * MIB + 512 * KIB);
    narrow = stream_subscribe(server, text("prefix=cart/&values=true&lastEventId=%s", left_at));
    assert_all_expire(narrow, "cart/", 100, "books");
    const struct message *message;
    while ((message = stream_next(stalled)) && strcmp(message->event, "gap") != 0)
        continue;
    assert_non_null(message);
}

static void the_expiries_of_a_downtime_are_kept_beyond_the_buffer(void **state UNUSED)
{
    const char *const *options =
        WORDS("--data-dir", scratch_directory(), "--max-memory", "64m", "--event-buffer", "64k");
    struct server *server = server_ready(server_launch(options, NULL));
    const char *left_at = assert_event(stream_open(server, "/events"), "ready")->id;
    const char *value = text_repeat("v", 10000);
    assert_status(POST(server, "/monitors/ttl/stop"), 200);
    keys_fill(server, "a", 2000, value, "1ms");
    server_kill(server);

    server = server_ready(server_launch(options, NULL));
    for (int values = 0; values <= 1; values++) {
        struct stream *stream =
            stream_subscribe(server, text("values=%d&after=%s", values, left_at));
        assert_event(stream, "gap");
        assert_all_expire(stream, "a", 2000, values ? value : NULL);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_full_cache_may_lapse_at_once_before_anything_is_read),
        TEST(events_give_way_to_entries_and_a_narrow_filter_keeps_its_own),
        TEST(the_expiries_of_a_downtime_are_kept_beyond_the_buffer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
