// What only HTTP/2 has: many streams on a connection, and the bounds on them. The other programs
// cover the routes, when they run under a name that ends in .http2.
#include "tests/support/slow.h"
#include "tests/support/support.h"

#include <nghttp2/nghttp2.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define SMALL_CACHE "--max-memory", "16m"
#define BUDGET (4 * MIB)
#define PREFACE "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"
#define PING "\0\0\10\6\0\0\0\0\0abcdefgh"

static struct server *speaking_http2(struct server *server)
{
    http_disconnect();
    server->speaks_http2 = true;
    return server;
}

static const struct reply *reply_to(int socket, size_t request)
{
    http2_turn_to(socket, request);
    return raw_reply(socket);
}

static int open_untranslated(const struct server *server)
{
    int socket = raw_connect(server);
    http2_enrol(socket, false);
    return socket;
}

static void what_stalls_or_waits_on_a_connection_delays_no_get(void **state UNUSED)
{
    struct server *server = speaking_http2(server_start(SMALL_CACHE));
    const char *large = text_repeat("0123456", 300000);
    keys_store(server, "/keys/large", large);
    keys_store(server, "/keys/small", "small");
    assert_status(POST(server, "/keys/leased?lease=1h"), 404);
    int socket = slow_download(server, "/keys/large");
    raw_send(socket, raw_request("POST /keys/leased?lease=1h"));
    raw_send(socket, raw_request("GET /events"));
    for (size_t i = 3; i < 200; i++) {
        raw_send(socket, raw_request("GET /keys/small"));
        assert_body(reply_to(socket, i), "small");
    }
    assert_int_equal(stats_number(server, "events.subscribers"), 1);

    keys_store(server, "/keys/leased", "loaded");
    assert_body(reply_to(socket, 1), "loaded");
    char *received = scratch_alloc(strlen(large));
    http2_turn_to(socket, 0);
    assert_true(raw_read(socket, received, strlen(large)) && strcmp(received, large) == 0);
    close(socket);
}

static void an_upload_that_waits_for_room_delays_no_other(void **state UNUSED)
{
    struct server *server = speaking_http2(server_start(SMALL_CACHE));
    int holder = slow_upload(server, "/keys/holder", BUDGET);
    slow_feed(holder, 64 * KIB);
    WAIT_UNTIL(stats_number(server, "overload.bytes") == BUDGET);
    const char *large = text_repeat("l", 60000), *small = text_repeat("s", 30000);
    int socket = raw_open(server, text("%s%s", slow_put_head("/keys/large", 60000), large));
    for (size_t i = 1; i <= 10; i++) {
        raw_send(socket, text("%s%s", slow_put_head(text("/keys/%zu", i), 30000), small));
        assert_status(reply_to(socket, i), 201);
    }
    assert_false(keys_exist(server, "/keys/large"));
    close(holder);
    assert_status(reply_to(socket, 0), 201);
    assert_body(GET(server, "/keys/large"), large);
    close(socket);
}

static void a_stream_that_ends_leaves_the_others_alone(void **state UNUSED)
{
    struct server *server = speaking_http2(server_start("--timeout", "1s", "--max-value", "1m"));
    keys_store(server, "/keys/large", text_repeat("v", MIB));
    assert_status(POST(server, "/keys/leased?lease=1h"), 404);
    int socket = raw_open(server, raw_request("POST /keys/leased?lease=1h"));
    raw_send(socket, raw_request("GET /events"));
    raw_send(socket, raw_request("GET /keys/large"));
    raw_send(socket, text("%s%s", slow_put_head("/keys/a", 2 * MIB), text_repeat("x", 2 * MIB)));
    assert_problem(reply_to(socket, 3), 413, "value_too_large");
    WAIT_UNTIL(stats_number(server, "events.subscribers") == 1);
    http2_cancel(socket, 1);
    WAIT_UNTIL(stats_number(server, "events.subscribers") == 0);
    WAIT_UNTIL(http2_reset_code(socket, 2) == NGHTTP2_CANCEL);
    keys_store(server, "/keys/leased", "loaded");
    assert_body(reply_to(socket, 0), "loaded");

    WAIT_UNTIL(http2_goaway_code(socket) == NGHTTP2_NO_ERROR);
    http2_turn_to(socket, 4);
    assert_true(raw_closed(socket));
    close(socket);
}

static void thousands_of_cookies_may_each_be_a_header(void **state UNUSED)
{
    struct server *server = speaking_http2(server_start());
    assert_status(
        raw_exchange(server, text("GET / HTTP/1.1\r\nHost: localhost\r\n%sX: %s\r\n\r\n",
                                  text_repeat("Cookie: a=1\r\n", 1638), text_repeat("p", 8000))),
        200);
}

// The client holds back what is beyond the limit that it has been told.
static void a_connection_has_128_streams_at_a_time(void **state UNUSED)
{
    struct server *server = speaking_http2(server_start());
    int socket = raw_open(server, raw_request("GET /healthz"));
    assert_status(raw_reply(socket), 200);
    raw_send(socket, text_repeat(raw_request("GET /events"), 200));
    WAIT_UNTIL(stats_number(server, "events.subscribers") == 128);
    http2_cancel(socket, 1);
    http2_turn_to(socket, 129);
    assert_status(raw_head(socket), 200);
    assert_int_equal(stats_number(server, "events.subscribers"), 128);
    close(socket);
}

static void open_streams_count_in_the_budget_and_cannot_fill_it(void **state UNUSED)
{
    struct server *server = speaking_http2(server_start(SMALL_CACHE, "--threads", "1"));
    int sockets[20];
    for (size_t i = 0; i < COUNT_OF(sockets); i++)
        sockets[i] = raw_open(server, text_repeat(raw_request("GET /events"), 100));
    WAIT_UNTIL(http2_reset_code(sockets[19], 99) == NGHTTP2_REFUSED_STREAM);
    assert_in_range(stats_number(server, "overload.bytes"), BUDGET / 4, BUDGET * 3 / 4);
    assert_in_range(stats_number(server, "overload.refused"), 1, 2000);
    assert_status(PUT(server, "/keys/largest", .body = text_repeat("v", BUDGET)), 201);
    keys_store(server, "/keys/small", "1");
    int quick = raw_open(server, text_repeat(raw_request("GET /keys/small"), 100));
    for (int i = 0; i < 100; i++)
        assert_body(raw_reply(quick), "1");
    close(quick);
    slow_close_all(sockets, COUNT_OF(sockets));
    WAIT_UNTIL(stats_number(server, "overload.bytes") == 0);
}

static void a_client_that_wastes_streams_is_sent_away(void **state UNUSED)
{
    // It cancels the first itself. The second has no path, and so the server has to reset it.
    static const char *const lines[] = {"GET /events", "GET "};
    struct server *server = speaking_http2(server_start());
    for (size_t kind = 0; kind < COUNT_OF(lines); kind++) {
        int socket = raw_connect(server);
        for (size_t i = 0; http2_goaway_code(socket) < 0; i++, scratch_clear()) {
            assert_in_range(i, 0, 100000);
            raw_send(socket, raw_request(lines[kind]));
            if (kind == 0)
                http2_cancel(socket, i);
            else
                assert_true(http2_is_cut_off(socket, PATIENCE_MS));
            http2_turn_to(socket, i + 1);
        }
        close(socket);
    }
    WAIT_UNTIL(stats_number(server, "connections") == 1);
    assert_int_equal(stats_number(server, "events.subscribers"), 0);
}

static void a_client_that_pings_and_never_reads_takes_no_memory(void **state UNUSED)
{
    struct server *server = speaking_http2(server_start("--timeout", "1s"));
    int socket = open_untranslated(server);
    raw_write(socket, PREFACE, sizeof PREFACE - 1);
    char pings[500][sizeof PING - 1];
    for (size_t i = 0; i < COUNT_OF(pings); i++)
        memcpy(pings[i], PING, sizeof pings[i]);
    while (raw_write(socket, pings, sizeof pings))
        assert_in_range(stats_number(server, "overload.bytes"), 0, 128 * KIB);
    close(socket);
    WAIT_UNTIL(stats_number(server, "connections") == 1);
}

static void the_preface_may_come_a_byte_at_a_time_or_be_wrong(void **state UNUSED)
{
    struct server *server = speaking_http2(server_start());
    int good = open_untranslated(server), bad = open_untranslated(server);
    for (size_t i = 0; i < sizeof PREFACE - 1; i++, sleep_ms(2))
        raw_write(good, &PREFACE[i], 1);
    char header[9];
    assert_true(raw_read(good, header, sizeof header));
    assert_int_equal(header[3], NGHTTP2_SETTINGS);
    raw_send(bad, "PRI /keys/a HTTP/1.1\r\nHost: localhost\r\n\r\n");
    WAIT_UNTIL(slow_is_dropped(bad));
    int half = open_untranslated(server);
    raw_send(half, "PR");
    slow_close_all((int[]){good, bad, half}, 3);
    WAIT_UNTIL(stats_number(server, "connections") == 1);
}

static void a_stop_sends_goaway_and_finishes_what_it_has_taken(void **state UNUSED)
{
    struct server *server = speaking_http2(server_start());
    int idle = raw_open(server, raw_request("GET /healthz"));
    assert_status(raw_reply(idle), 200);
    int busy = slow_upload(server, "/keys/a", 2);
    WAIT_UNTIL(stats_number(server, "overload.bytes") == 2);
    kill(server->process.pid, SIGTERM);
    WAIT_UNTIL(http2_goaway_code(idle) == NGHTTP2_NO_ERROR);
    assert_true(raw_closed(idle));
    assert_int_equal(http2_goaway_code(busy), NGHTTP2_NO_ERROR);
    raw_send(busy, "12");
    assert_status(raw_reply(busy), 201);
    slow_close_all((int[]){idle, busy}, 2);
    server_stop(server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(what_stalls_or_waits_on_a_connection_delays_no_get),
        TEST(an_upload_that_waits_for_room_delays_no_other),
        TEST(a_stream_that_ends_leaves_the_others_alone),
        TEST(thousands_of_cookies_may_each_be_a_header),
        TEST(a_connection_has_128_streams_at_a_time),
        TEST(open_streams_count_in_the_budget_and_cannot_fill_it),
        TEST(a_client_that_wastes_streams_is_sent_away),
        TEST(a_client_that_pings_and_never_reads_takes_no_memory),
        TEST(the_preface_may_come_a_byte_at_a_time_or_be_wrong),
        TEST(a_stop_sends_goaway_and_finishes_what_it_has_taken),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
