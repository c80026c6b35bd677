// What /events says about each entry that leaves, and to whom.
#include "tests/support/support.h"

static const cJSON *assert_next(struct stream *stream, const char *cause, const char *key)
{
    const struct message *message = assert_event(stream, cause);
    assert_string_equal(json_string(message->json, "key"), key);
    assert_string_equal(json_string(message->json, "cause"), cause);
    assert_string_not_equal(message->id, "");
    return message->json;
}

static void an_expiry_is_announced_with_its_times_and_never_early(void **state UNUSED)
{
    struct server *server = server_start();
    struct stream *stream = stream_subscribe(server, "");
    assert_contains(reply_header(stream_reply(stream), "Content-Type"), "text/event-stream");
    double before = unix_ms();
    keys_store(server, "/keys/a%22%E6%97%A5?ttl=50ms", "secret");
    double after = unix_ms();
    const cJSON *event = assert_next(stream, "expired", "a\"日");
    assert_true(unix_ms() >= before + 50);
    assert_in_range(json_number(event, "created_at"), before - 2, after + 2);
    assert_in_range(json_number(event, "at"), before + 48, after + 52);
    assert_json(event, "value", NULL);
}

static void filters_choose_by_cause_and_prefix(void **state UNUSED)
{
    struct server *server = server_start("--max-entries", "2", "--clear-factor", "0");
    struct stream *usual = stream_subscribe(server, "");
    struct stream *deletes = stream_subscribe(server, "cause=deleted");
    struct stream *under_b =
        stream_subscribe(server, "prefix=b%2F&cause=expired,evicted%2Cdeleted");
    keys_store(server, "/keys/a", "1");
    keys_store(server, "/keys/b/1", "1");
    keys_store(server, "/keys/b/1", "overwriting is no event");
    keys_store(server, "/keys/b", "1");
    assert_status(DELETE(server, "/keys/b/1"), 204);
    keys_store(server, "/keys/b/2?ttl=1ms", "1");

    assert_next(usual, "evicted", "a");
    assert_next(usual, "expired", "b/2");
    assert_status(DELETE(server, "/keys/b"), 204);
    assert_next(deletes, "deleted", "b/1");
    assert_next(deletes, "deleted", "b");
    assert_next(under_b, "deleted", "b/1");
    assert_next(under_b, "expired", "b/2");
}

static void values_are_text_base64_or_omitted(void **state UNUSED)
{
    struct server *server = server_start();
    struct stream *stream = stream_subscribe(server, "values=true");
    struct stream *without = stream_subscribe(server, "values=false");
    const char *awkward = "one\n\ndata: two\r\n\"é\"";
    assert_status(
        PUT(server, "/keys/a?ttl=1ms", .body = awkward, .headers = {"Content-Type: text/x"}), 201);
    const cJSON *event = assert_next(stream, "expired", "a");
    assert_string_equal(json_string(event, "value"), awkward);
    assert_string_equal(json_string(event, "content_type"), "text/x");
    assert_json(event, "encoding", NULL);
    assert_json(assert_next(without, "expired", "a"), "value", NULL);

    assert_status(PUT(server, "/keys/a?ttl=1ms", .body = "\0\xff", .size = 2), 201);
    event = assert_next(stream, "expired", "a");
    assert_string_equal(json_string(event, "value"), "AP8=");
    assert_string_equal(json_string(event, "encoding"), "base64");

    // The largest value that is sent, made of the bytes that take the most room in JSON.
    const char *largest = text_repeat("\1", 65536);
    keys_store(server, "/keys/a?ttl=1ms", largest);
    assert_string_equal(json_string(assert_next(stream, "expired", "a"), "value"), largest);
    keys_store(server, "/keys/a?ttl=1ms", text("%s+", largest));
    event = assert_next(stream, "expired", "a");
    assert_json(event, "value_omitted", "true");
    assert_json(event, "value", NULL);
}

static void every_kind_of_delete_is_one_event_with_no_value(void **state UNUSED)
{
    static const struct request deletes[] = {
        {.method = "DELETE", .path = "/keys/0"},
        {.method = "DELETE", .path = "/keys/1?return=value"},
        {.method = "POST", .path = "/batch/delete", .body = "{\"keys\":[\"0\",\"2\",\"2\"]}"},
        {.method = "DELETE", .path = "/keys?prefix=3"},
        {.method = "DELETE", .path = "/keys?all=true"},
    };
    struct server *server = server_start();
    struct stream *stream = stream_subscribe(server, "cause=deleted&values=true");
    keys_fill(server, "", COUNT_OF(deletes), "secret", "0");
    for (size_t i = 0; i < COUNT_OF(deletes); i++) {
        assert_status(http_send(server, &deletes[i]), i == 0 ? 204 : 200);
        assert_json(assert_next(stream, "deleted", text("%zu", i)), "value", NULL);
    }
}

static void whoever_finds_a_lapsed_entry_announces_it_once(void **state UNUSED)
{
    struct server *server = server_start();
    struct stream *stream = stream_subscribe(server, "cause=expired,deleted&values=1");
    assert_status(POST(server, "/monitors/ttl/stop"), 200);
    keys_store(server, "/keys/a?ttl=1ms", "first");
    sleep_ms(5);
    assert_status(PUT(server, "/keys/a?ttl=1ms", .body = "second"), 201);
    sleep_ms(5);
    assert_status(DELETE(server, "/keys/a"), 204);
    assert_status(POST(server, "/monitors/ttl/run"), 200);
    keys_store(server, "/keys/a", "third");
    assert_status(DELETE(server, "/keys/a"), 204);

    assert_json(assert_next(stream, "expired", "a"), "value", "\"first\"");
    assert_json(assert_next(stream, "expired", "a"), "value", "\"second\"");
    assert_next(stream, "deleted", "a");
}

static void nothing_is_kept_that_nobody_asked_for(void **state UNUSED)
{
    struct server *server = server_start();
    keys_fill(server, "", 100, "1", "1ms");
    WAIT_UNTIL(stats_number(server, "size") == 0);
    assert_int_equal(stats_number(server, "events.history_bytes"), 0);

    struct stream *stream = stream_open(server, "/events");
    const char *start = assert_event(stream, "ready")->id;
    keys_store(server, "/keys/a?ttl=1ms", "secret");
    assert_next(stream, "expired", "a");
    assert_true(stats_number(server, "events.history_bytes") > 0);
    struct stream *late = stream_subscribe(server, text("values=true&after=%s", start));
    const cJSON *event = assert_next(late, "expired", "a");
    assert_json(event, "value", NULL);
    assert_json(event, "value_omitted", "true");
}

static void bad_subscriptions_are_refused(void **state UNUSED)
{
    static const char *const queries[] = {"cause=expire", "cause=", "cause=expired,stolen",
                                          "values=maybe"};
    struct server *server = server_start();
    for (size_t i = 0; i < COUNT_OF(queries); i++)
        assert_problem(GET(server, text("/events?%s", queries[i])), 400, "bad_parameter");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(an_expiry_is_announced_with_its_times_and_never_early),
        TEST(filters_choose_by_cause_and_prefix),
        TEST(values_are_text_base64_or_omitted),
        TEST(every_kind_of_delete_is_one_event_with_no_value),
        TEST(whoever_finds_a_lapsed_entry_announces_it_once),
        TEST(nothing_is_kept_that_nobody_asked_for),
        TEST(bad_subscriptions_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
