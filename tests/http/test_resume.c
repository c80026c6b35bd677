// Picking up an event stream where it was left, and being told when that cannot be done.
#include "tests/support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct stream *resume(const struct server *server, const char *query, const char *id)
{
    struct stream *stream =
        stream_open(server, text("/events?%s", query), .headers = {text("Last-Event-ID: %s", id)});
    assert_string_equal(assert_event(stream, "ready")->id, id);
    return stream;
}

// Subscribes and leaves at once, so that history is kept from here on.
static const char *bookmark(const struct server *server, const char *query)
{
    struct stream *stream = stream_open(server, text("/events?%s", query));
    const char *id = assert_event(stream, "ready")->id;
    stream_close(stream);
    WAIT_UNTIL(stats_number(server, "events.subscribers") == 0);
    return id;
}

static void expire(const struct server *server, const char *key, const char *value)
{
    keys_store(server, text("/keys/%s?ttl=1ms", key), value);
    WAIT_UNTIL(stats_number(server, "size") == 0);
}

static long next_key(struct stream *stream)
{
    return strtol(json_string(assert_event(stream, "expired")->json, "key"), NULL, 10);
}

static void a_client_that_saw_no_event_can_resume(void **state UNUSED)
{
    struct server *server = server_start();
    const char *start = bookmark(server, "values=true");
    expire(server, "1", "one");
    expire(server, "2", "two");
    const struct message *first = assert_event(resume(server, "values=true", start), "expired");
    assert_json(first->json, "value", "\"one\"");

    struct stream *by_query = stream_open(server, text("/events?after=%s", first->id));
    assert_string_equal(assert_event(by_query, "ready")->id, first->id);
    assert_int_equal(next_key(by_query), 2);
    // A browser reconnects to the same URL, with the newer id in the header.
    assert_int_equal(next_key(resume(server, text("after=%s", start), first->id)), 2);

    struct stream *fresh = stream_open(server, "/events");
    assert_event(fresh, "ready");
    expire(server, "3", "three");
    assert_int_equal(next_key(fresh), 3);
}

static void a_hundred_resumes_see_each_of_100000_expiries_once(void **state UNUSED)
{
    enum {
        ROUNDS = 100,
        PER_ROUND = 1000,
        EXPIRIES = ROUNDS * PER_ROUND
    };
    static bool seen[EXPIRIES];
    struct server *server = server_start("--max-memory", "1g", "--event-buffer", "64m");
    char id[64];
    snprintf(id, sizeof id, "%s", bookmark(server, ""));
    int count = 0;
    for (int round = 0; round < ROUNDS; round++) {
        keys_fill(server, text("%d/", round), PER_ROUND, "1", text("%dms", 1 + round % 5));
        struct stream *stream = resume(server, "", id);
        // It hangs up with events still on their way.
        int unread = round == ROUNDS - 1 ? 0 : 1 + round * 37 % PER_ROUND;
        for (; count < (round + 1) * PER_ROUND - unread; count++) {
            const struct message *message = assert_event(stream, "expired");
            char *rest;
            long number = strtol(json_string(message->json, "key"), &rest, 10) * PER_ROUND;
            number += strtol(rest + 1, NULL, 10);
            assert_in_range(number, 0, EXPIRIES - 1);
            CHECK(!seen[number], "%s came twice", message->data);
            seen[number] = true;
            snprintf(id, sizeof id, "%s", message->id);
        }
        scratch_clear();
    }
    expire(server, "-1", "the end");
    assert_int_equal(next_key(resume(server, "", id)), -1);
}

static void an_id_from_before_a_restart_gets_a_gap_and_then_all_that_is_held(void **state UNUSED)
{
    struct server *earlier = server_start();
    const char *old = bookmark(earlier, "");
    server_stop(earlier);

    struct server *server = server_start();
    bookmark(server, "");
    expire(server, "1", "");
    struct stream *stream = resume(server, "", old);
    const struct message *gap = assert_event(stream, "gap");
    assert_int_equal(next_key(stream), 1);
    assert_int_equal(next_key(resume(server, "", gap->id)), 1);
}

static void a_malformed_id_is_refused_and_an_empty_one_means_now(void **state UNUSED)
{
    struct server *server = server_start();
    assert_problem(GET(server, "/events?after=%0A%0Aevent:%20expired"), 400, "bad_parameter");
    assert_problem(GET(server, "/events", .headers = {"Last-Event-ID: none"}), 400, "bad_header");
    struct stream *stream = stream_open(server, "/events?after=", .headers = {"Last-Event-ID;"});
    assert_event(stream, "ready");
    expire(server, "1", "");
    assert_int_equal(next_key(stream), 1);
}

enum {
    STALLED_EXPIRIES = 400
};

// Returns how many gaps a subscriber meets that starts to read once far more has lapsed than the
// event buffer and the socket's buffers hold together. Another reads all along, and misses nothing.
static int gaps_after_a_stall(const struct server *server, const char *start)
{
    struct stream *stalled = resume(server, "values=true", start);
    struct stream *attentive = resume(server, "values=true", start);
    const char *value = text_repeat("v", 50000);
    for (int i = 0; i < STALLED_EXPIRIES; i++) {
        keys_store(server, text("/keys/%d?ttl=1ms", i), value);
        assert_int_equal(next_key(attentive), i);
    }
    assert_in_range(stats_number(server, "events.history_bytes"), 1,
                    stats_number(server, "max_memory") + (long long)MIB);

    int gaps = 0;
    bool after_gap = false;
    for (long last = -1; last < STALLED_EXPIRIES - 1;) {
        const struct message *message = stream_next(stalled);
        assert_non_null(message);
        if (strcmp(message->event, "gap") == 0) {
            gaps++;
            after_gap = true;
        } else if (strcmp(message->event, "heartbeat") != 0) {
            long key = strtol(json_string(message->json, "key"), NULL, 10);
            CHECK(after_gap ? key > last + 1 : key == last + 1, "%ld followed %ld", key, last);
            assert_string_equal(json_string(message->json, "value"), value);
            last = key;
            after_gap = false;
        }
    }
    return gaps;
}

static void
a_subscriber_that_stops_reading_keeps_its_events_while_there_is_room(void **state UNUSED)
{
    struct server *server = server_start("--max-memory", "64m", "--event-buffer", "1m");
    assert_int_equal(gaps_after_a_stall(server, bookmark(server, "values=true")), 0);
}

static void with_no_room_it_gets_a_gap_and_holds_up_nobody(void **state UNUSED)
{
    struct server *server = server_start("--max-memory", "10m", "--event-buffer", "1m");
    const char *start = bookmark(server, "values=true");
    assert_true(gaps_after_a_stall(server, start) > 0);
    assert_int_equal(stats_number(server, "evictions.capacity"), 0);
    assert_event(resume(server, "", start), "gap");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_client_that_saw_no_event_can_resume),
        TEST(a_hundred_resumes_see_each_of_100000_expiries_once),
        TEST(an_id_from_before_a_restart_gets_a_gap_and_then_all_that_is_held),
        TEST(a_malformed_id_is_refused_and_an_empty_one_means_now),
        TEST(a_subscriber_that_stops_reading_keeps_its_events_while_there_is_room),
        TEST(with_no_room_it_gets_a_gap_and_holds_up_nobody),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
