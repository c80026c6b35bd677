// HTTP/1.x on the wire, above all where libmicrohttpd left to itself would get it wrong.
#include "tests/support/support.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define PUT_A "PUT /keys/a HTTP/1.1\r\nHost: localhost\r\n"

// The next bytes on the socket are a whole reply to a new request, so none were left over.
static void assert_reusable(int socket)
{
    raw_send(socket, raw_request("GET /healthz"));
    assert_json(reply_json(assert_status(raw_reply(socket), 200)), "status", "\"ok\"");
}

static void a_connection_survives_misses_and_errors(void **state UNUSED)
{
    struct server *server = server_start();
    int socket = raw_connect(server);
    const char *const requests[] = {
        raw_request("GET /keys/absent"),
        raw_request("GET /nowhere"),
        raw_request("PUT /stats"),
        "PUT /keys/a?ttl=x HTTP/1.1\r\nHost: localhost\r\nContent-Length: 3\r\n\r\nGET",
        "GET /keys/a HTTP/1.1\r\nHost: localhost\r\nContent-Length: 3\r\n\r\nGET",
    };
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        raw_send(socket, requests[i]);
        assert_in_range(raw_reply(socket)->status, 400, 405);
        assert_reusable(socket);
    }
    close(socket);
}

static void head_sends_no_body_even_for_a_stream(void **state UNUSED)
{
    static const char *const lines[] = {"HEAD /events", "HEAD /keys/a", "HEAD /keys",
                                        "HEAD /keys/absent"};
    struct server *server = server_start();
    keys_store(server, "/keys/a", "value");
    int socket = raw_connect(server);
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        raw_send(socket, raw_request(lines[i]));
        assert_status(raw_head(socket), strstr(lines[i], "absent") ? 404 : 200);
        assert_reusable(socket);
    }
    assert_int_equal(stats_number(server, "events.subscribers"), 0);
    close(socket);
}

static void not_modified_does_not_misstate_the_length(void **state UNUSED)
{
    struct server *server = server_start();
    keys_store(server, "/keys/a", "value");
    int socket =
        raw_open(server, "GET /keys/a HTTP/1.1\r\nHost: localhost\r\nIf-None-Match: *\r\n\r\n");
    const char *length = reply_header(assert_status(raw_head(socket), 304), "Content-Length");
    CHECK(!length || strcmp(length, "5") == 0, "a 304 gave the length %s", length);
    assert_reusable(socket);
    close(socket);
}

static void pipelined_requests_are_answered_in_order(void **state UNUSED)
{
    enum {
        PAIRS = 100
    };
    struct server *server = server_start();
    const char *requests = "";
    for (int i = 0; i < PAIRS; i++)
        requests = text("%s" PUT_A "Content-Length: 3\r\n\r\n%03d%s", requests, i,
                        raw_request("GET /keys/a"));
    int socket = raw_open(server, requests);
    for (int i = 0; i < PAIRS; i++) {
        assert_status(raw_reply(socket), i == 0 ? 201 : 204);
        assert_body(raw_reply(socket), text("%03d", i));
    }
    close(socket);
}

static void http_1_0_works_with_and_without_keep_alive(void **state UNUSED)
{
    struct server *server = server_start();
    keys_store(server, "/keys/a", "value");
    int socket = raw_open(server, "GET /keys/a HTTP/1.0\r\n\r\n");
    assert_body(raw_reply(socket), "value");
    assert_true(raw_closed(socket));
    close(socket);

    const char *url = text("%s/keys/a", server->url);
    const struct outcome runs[] = {
        run("ab", "-k", "-n", "500", "-c", "8", url),
        run("ab", "-k", "-n", "500", "-c", "8", "-u", scratch_file("from ab"), url),
    };
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        assert_contains(runs[i].output, "Failed requests:        0\n");
        assert_contains(runs[i].output, "Keep-Alive requests:    500\n");
        assert_null(strstr(runs[i].output, "Non-2xx"));
    }
    assert_body(GET(server, "/keys/a"), "from ab");
}

static void a_stream_is_chunked_unless_the_client_speaks_http_1_0(void **state UNUSED)
{
    struct server *server = server_start();
    int sockets[] = {raw_open(server, raw_request("GET /events")),
                     raw_open(server, "GET /events HTTP/1.0\r\n\r\n")};
    assert_header(raw_head(sockets[0]), "Transfer-Encoding", "chunked");
    assert_header(assert_status(raw_head(sockets[1]), 200), "Transfer-Encoding", NULL);
    server_stop(server);
    for (size_t i = 0; i < COUNT_OF(sockets); i++) {
        char *body = scratch_alloc(KIB);
        assert_in_range(recv(sockets[i], body, KIB, MSG_WAITALL), 1, KIB - 1);
        assert_string_equal(strstr(body, "data: {}"),
                            i ? "data: {}\n\n" : "data: {}\n\n\r\n0\r\n\r\n");
        close(sockets[i]);
    }
}

static void an_absolute_target_names_the_same_key(void **state UNUSED)
{
    struct server *server = server_start();
    keys_store(server, text("%s/keys/http://x/y?ttl=1h", server->url), "1");
    assert_true(keys_seconds_left(GET(server, "/keys/http://x/y")) > 0);
    assert_body(GET(server, "HTTP://localhost/keys/http://x/y"), "1");
    assert_problem(raw_exchange(server, raw_request("GET http://cache.example/stats")), 403,
                   "forbidden_host");
}

static void continue_is_sent_only_for_a_body_that_will_be_taken(void **state UNUSED)
{
    struct server *server = server_start("--max-value", "1k");
    int socket = raw_open(server, PUT_A "Expect: 100-continue\r\nContent-Length: 3\r\n\r\n");
    assert_status(raw_reply(socket), 100);
    raw_send(socket, "old");
    assert_status(raw_reply(socket), 201);
    raw_send(socket, PUT_A "Expect: 100-continue\r\nContent-Length: 2000\r\n\r\n");
    assert_problem(raw_reply(socket), 413, "value_too_large");
    close(socket);
    assert_body(GET(server, "/keys/a"), "old");
}

static void a_client_that_sends_before_it_reads_still_sees_the_refusal(void **state UNUSED)
{
    enum {
        SIZE = 8 << 20
    };
    struct server *server = server_start("--max-value", "1m");
    int socket = raw_open(server, text(PUT_A "Content-Length: %d\r\n\r\n", SIZE));
    assert_true(raw_write(socket, scratch_alloc(SIZE), SIZE));
    assert_problem(raw_reply(socket), 413, "value_too_large");
    close(socket);
}

static void a_request_may_arrive_a_byte_at_a_time(void **state UNUSED)
{
    struct server *server = server_start();
    int socket = raw_connect(server);
    for (const char *next = PUT_A
         "Transfer-Encoding: Chunked\r\n\r\n2;x=y\r\nab\r\n1\r\nc\r\n0\r\nX-Sum: 1\r\n\r\n";
         *next; next++) {
        assert_true(raw_write(socket, next, 1));
        sleep_ms(1);
    }
    assert_status(raw_reply(socket), 201);
    assert_body(GET(server, "/keys/a"), "abc");
    close(socket);
}

static void an_upload_that_is_cut_off_stores_nothing_and_is_freed(void **state UNUSED)
{
    static const char *const halves[] = {
        PUT_A "Content-Length: 10\r\n\r\nhalf",
        PUT_A "Content-Length: 1000000\r\n\r\nhalf",
        PUT_A "Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n",
        PUT_A "Content-Le",
    };
    struct server *server = server_start("--threads", "1");
    double since = now_ms();
    keys_store(server, "/keys/a?ttl=1h", "old");
    for (size_t i = 0; i < 2 * COUNT_OF(halves); i++) {
        int socket = i % 2 ? raw_connect(server) : -1;
        if (i % 2)
            assert_reusable(socket);
        // The end of the stream arrives with the last data, which is when it is easily missed.
        server_pause(server);
        socket = i % 2 ? socket : raw_connect(server);
        raw_send(socket, halves[i / 2]);
        shutdown(socket, SHUT_WR);
        server_resume(server);
        assert_true(raw_readable(socket, PATIENCE_MS));
        int status = raw_reply(socket)->status;
        CHECK(status == 0 || status == 400, "half an upload was answered with %d", status);
        close(socket);
    }
    WAIT_UNTIL(stats_number(server, "connections") == 1);
    assert_int_equal(stats_number(server, "overload.bytes"), 0);
    assert_countdown(assert_body(GET(server, "/keys/a"), "old"), 3600, since);
}

static void a_half_closed_client_gets_its_whole_reply(void **state UNUSED)
{
    struct server *server = server_start();
    const char *value = text_repeat("0123456789", 400000);
    keys_store(server, "/keys/large", value);
    server_pause(server);
    int socket = raw_open(
        server, text(PUT_A "Content-Length: 1\r\n\r\n1%s", raw_request("GET /keys/large")));
    shutdown(socket, SHUT_WR);
    server_resume(server);
    assert_status(raw_reply(socket), 201);
    assert_body(raw_reply(socket), value);
    assert_true(raw_closed(socket));
    close(socket);
}

static void requests_before_and_behind_a_large_upload_keep_their_order(void **state UNUSED)
{
    struct server *server = server_start();
    int socket = raw_connect(server);
    for (size_t pieces = 9000; pieces < 400000; pieces *= 3) {
        const char *value = text_repeat("0123456789", pieces);
        raw_send(socket,
                 text("%s" PUT_A "Content-Length: %zu\r\n\r\n%s%s", raw_request("DELETE /keys/a"),
                      strlen(value), value, raw_request("GET /keys/a")));
        assert_status(raw_reply(socket), 204);
        const struct reply *put = assert_status(raw_reply(socket), 201);
        assert_header(assert_body(raw_reply(socket), value), "ETag", reply_header(put, "ETag"));
        assert_non_null(reply_header(put, "Date"));
    }
    raw_send(socket, text(PUT_A "Connection: close\r\nContent-Length: 500000\r\n\r\n%s",
                          text_repeat("x", 500000)));
    assert_header(assert_status(raw_reply(socket), 204), "Content-Length", NULL);
    assert_true(raw_closed(socket));
    close(socket);
}

static void a_large_reply_to_a_large_upload_waits_for_its_reader(void **state UNUSED)
{
    struct server *server = server_start();
    const char *value = text_repeat("v", 4 * MIB);
    keys_store(server, "/keys/a", value);
    const char *body = text("{\"keys\":[\"a\"]%s}", text_repeat(" ", 300000));
    int socket = raw_open(server, text("POST /batch/get HTTP/1.1\r\nHost: localhost\r\n"
                                       "Content-Length: %zu\r\n\r\n%s",
                                       strlen(body), body));
    assert_true(raw_readable(socket, PATIENCE_MS));
    assert_status(GET(server, "/healthz"), 200);
    assert_string_equal(json_string(reply_json(raw_reply(socket)), "entries.0.value"), value);
    assert_reusable(socket);
    close(socket);
}

static void a_download_outlives_its_entry(void **state UNUSED)
{
    struct server *server = server_start();
    const char *value = text_repeat("0123456789", 800000);
    keys_store(server, "/keys/a", value);
    int socket = raw_open(server, raw_request("GET /keys/a"));
    assert_true(raw_readable(socket, PATIENCE_MS));
    assert_status(DELETE(server, "/keys/a"), 204);
    keys_store(server, "/keys/a", text_repeat("x", 8000000));
    assert_body(raw_reply(socket), value);
    close(socket);
}

static void ambiguous_framing_is_refused_and_ends_the_connection(void **state UNUSED)
{
    static const char *const framings[] = {
        "Content-Length: 3\r\nTransfer-Encoding: chunked",
        "Content-Length: 3\r\nContent-Length: 13",
        "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked",
        "Transfer-Encoding: gzip, chunked",
        "Transfer-Encoding: identity",
        "Content-Length : 3",
        "Content-Length: -3",
    };
    struct server *server = server_start();
    keys_store(server, "/keys/a", "old");
    for (size_t i = 0; i < COUNT_OF(framings); i++) {
        int socket = raw_open(server, text(PUT_A "%s\r\n\r\n3\r\nnew\r\n0\r\n\r\n%s", framings[i],
                                           raw_request("DELETE /keys/a")));
        const struct reply *reply = raw_head(socket);
        CHECK(reply->status == 400 || reply->status == 501, "%s gave %s", framings[i], reply->head);
        char rest[4096];
        assert_in_range(recv(socket, rest, sizeof rest, MSG_WAITALL) + 1, 0, sizeof rest);
        assert_true(raw_closed(socket));
        close(socket);
        assert_body(GET(server, "/keys/a"), "old");
    }
}

static void an_overlong_header_is_refused_rather_than_stored_and_never_served(void **state UNUSED)
{
    struct server *server = server_start();
    for (size_t length = 200; length < 100000; length += length / 2) {
        const char *type = text_repeat("t", length);
        const struct reply *put = raw_exchange(
            server, text(PUT_A "Content-Type: %s\r\nContent-Length: 1\r\n\r\n1", type));
        if (put->status == 201 || put->status == 204)
            assert_header(GET(server, "/keys/a"), "Content-Type", type);
        else
            assert_in_range(put->status, 400, 431);
    }
}

static void a_full_batch_of_ready_connections_does_not_stall(void **state UNUSED)
{
    enum {
        BATCH = 128
    };
    struct server *server = server_start("--threads", "1");
    int sockets[BATCH];
    for (int i = 0; i < BATCH; i++) {
        sockets[i] = raw_connect(server);
        assert_reusable(sockets[i]);
    }
    server_pause(server);
    for (int i = 0; i < BATCH; i++)
        raw_send(sockets[i], raw_request("GET /healthz"));
    server_resume(server);
    for (int i = 0; i < BATCH; i++)
        assert_status(raw_reply(sockets[i]), 200);
    for (int i = 0; i < BATCH; i++)
        close(sockets[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_connection_survives_misses_and_errors),
        TEST(head_sends_no_body_even_for_a_stream),
        TEST(not_modified_does_not_misstate_the_length),
        TEST(pipelined_requests_are_answered_in_order),
        TEST(http_1_0_works_with_and_without_keep_alive),
        TEST(a_stream_is_chunked_unless_the_client_speaks_http_1_0),
        TEST(an_absolute_target_names_the_same_key),
        TEST(continue_is_sent_only_for_a_body_that_will_be_taken),
        TEST(a_client_that_sends_before_it_reads_still_sees_the_refusal),
        TEST(a_request_may_arrive_a_byte_at_a_time),
        TEST(an_upload_that_is_cut_off_stores_nothing_and_is_freed),
        TEST(a_half_closed_client_gets_its_whole_reply),
        TEST(requests_before_and_behind_a_large_upload_keep_their_order),
        TEST(a_large_reply_to_a_large_upload_waits_for_its_reader),
        TEST(a_download_outlives_its_entry),
        TEST(ambiguous_framing_is_refused_and_ends_the_connection),
        TEST(an_overlong_header_is_refused_rather_than_stored_and_never_served),
        TEST(a_full_batch_of_ready_connections_does_not_stall),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
