// Requests that a proxy in front could read differently. test_protocol.c has the plain cases.
#include "tests/support/slow.h"
#include "tests/support/support.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define PUT_A "PUT /keys/a HTTP/1.1\r\nHost: localhost\r\n"
#define CHUNKS "3\r\nnew\r\n0\r\n\r\n"

// Sends the bytes with a DELETE behind them, and returns all that comes back.
static const char *send_before_delete(const struct server *server, const char *bytes)
{
    int socket = raw_open(server, text("%s%s", bytes, raw_request("DELETE /keys/a")));
    shutdown(socket, SHUT_WR);
    char *replies = scratch_alloc(8 * KIB);
    recv(socket, replies, 8 * KIB, MSG_WAITALL);
    close(socket);
    return replies;
}

static void nothing_in_or_behind_a_doubtful_request_is_acted_on(void **state UNUSED)
{
    static const char *const requests[] = {
        PUT_A "Transfer-Encoding: chunked\r\nContent-Length: 0\r\n\r\n" CHUNKS,
        PUT_A "Content-Length: 0\r\ncontent-length: 46\r\n\r\n",
        PUT_A "Content-Length: 0, 46\r\n\r\n",
        PUT_A "Content-Length: +3\r\n\r\nnew",
        PUT_A "Content-Length: 0x3\r\n\r\nnew",
        PUT_A "Content-Length:\r\n\r\n",
        PUT_A "Content-Length: 18446744073709551619\r\n\r\nnew",
        PUT_A "Content-Length\t: 46\r\n\r\n",
        PUT_A "Content-Length: 3\r\n 0\r\n\r\nnew",
        PUT_A "Transfer-Encoding:\r\n\r\n",
        PUT_A "Transfer-Encoding: chunked, identity\r\n\r\n" CHUNKS,
        PUT_A "Transfer-Encoding:\r\n gzip, chunked\r\n\r\n" CHUNKS,
        PUT_A "Transfer-Encoding: chunked\r\n\r\nzz\r\nnew\r\n0\r\n\r\n",
        PUT_A "Transfer-Encoding: chunked\r\n\r\n3\r\nnewer\r\n0\r\n\r\n",
        PUT_A "Transfer-Encoding: chunked\r\n\r\n10000000000000003\r\nnew\r\n0\r\n\r\n",
        "PUT /keys/a HTTP/1.0\r\nConnection: keep-alive\r\nTransfer-Encoding: "
        "chunked\r\n\r\n" CHUNKS,
        "GET /healthz HTTP/1.1\r\nHost: localhost\r\nContent-Length : 46\r\n\r\n",
    };
    struct server *server = server_start();
    keys_store(server, "/keys/a", "old");
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        const char *replies = send_before_delete(server, requests[i]);
        CHECK(!strstr(replies, "HTTP/1.1 2") && strcmp(GET(server, "/keys/a")->body, "old") == 0,
              "%s\ngave %s", requests[i], replies);
    }
}

// Unfolded, this is a header named "Content-", and the request has no body.
static void a_folded_line_cannot_complete_a_headers_name(void **state UNUSED)
{
    struct server *server = server_start();
    const struct reply *reply = raw_exchange(server, PUT_A "Content-: 3\r\n Length\r\n\r\nnew");
    if (reply->status == 201)
        assert_body(GET(server, "/keys/a"), "");
    else
        assert_problem(reply, 400, "bad_framing");
}

static void the_body_of_a_refused_or_bodiless_request_is_not_a_request(void **state UNUSED)
{
    static const char *const lines[] = {"GET /healthz", "PUT /nothing", "PUT /keys/b?tll=1"};
    struct server *server = server_start();
    keys_store(server, "/keys/a", "old");
    const char *body = raw_request("DELETE /keys/a");
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        int socket = raw_open(
            server, text("%s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %zu\r\n\r\n%s%s",
                         lines[i], strlen(body), body, raw_request("GET /keys/a")));
        assert_int_not_equal(raw_reply(socket)->status, 0);
        assert_body(raw_reply(socket), "old");
        close(socket);
    }
}

// Each @ stands for a NUL.
static void a_nul_cuts_nothing_short(void **state UNUSED)
{
    static const char *const requests[] = {
        "DELETE /keys/a@b HTTP/1.1\r\nHost: localhost\r\n\r\n",
        "DELETE /keys/a@ HTTP/1.1\r\nHost: localhost\r\n\r\n",
        "DELETE /keys?prefix=a@b HTTP/1.1\r\nHost: localhost\r\n\r\n",
        "DELETE@NOT /keys/a HTTP/1.1\r\nHost: localhost\r\n\r\n",
        "DELETE /keys/a HTTP/1.1\r\nHost: localhost@.example\r\n\r\n",
        "DELETE /keys/a HTTP/1.1\r\nIf-Match: *@x\r\nHost: localhost\r\n\r\n",
        "DELETE /keys/a HTTP/1.1\r\nHost: localhost\r\n@X: y\r\nIf-Match: \"1\"\r\n\r\n",
        PUT_A "X-TTL: 1@000\r\nContent-Length: 3\r\n\r\nnew",
        PUT_A "Content-Length: 3@0\r\n\r\nnew",
    };
    struct server *server = server_start();
    keys_store(server, "/keys/a", "old");
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        char *bytes = text("%s", requests[i]);
        *strchr(bytes, '@') = '\0';
        int socket = raw_connect(server);
        raw_write(socket, bytes, strlen(requests[i]));
        int status = raw_head(socket)->status;
        close(socket);
        CHECK(status / 100 != 2 && strcmp(GET(server, "/keys/a")->body, "old") == 0, "%s\ngave %d",
              requests[i], status);
    }
}

static void trailers_cannot_cost_a_write_its_reply(void **state UNUSED)
{
    struct server *server = server_start();
    for (size_t size = 28000; size < 34000; size += 60, scratch_clear()) {
        const char *path = text("/keys/%zu", size);
        int status =
            raw_exchange(server, text("%s3\r\nnew\r\n0\r\nX-Sum: %s\r\n\r\n",
                                      slow_put_head(path, SLOW_CHUNKED), text_repeat("s", size)))
                ->status;
        CHECK((status == 201) == keys_exist(server, path), "%zu bytes gave %d", size, status);
    }
    for (size_t count = 200; count < 520; count++, scratch_clear()) {
        const char *path = text("/keys/%zu", count);
        int status = raw_exchange(server, text("%s3\r\nnew\r\n0\r\n%s\r\n%s",
                                               slow_put_head(path, SLOW_CHUNKED),
                                               text_repeat("a:b\r\n", count),
                                               text_repeat(raw_request("GET /healthz"), 300)))
                         ->status;
        CHECK((status == 201) == keys_exist(server, path), "%zu lines gave %d", count, status);
    }
}

static void a_trailer_is_not_a_header(void **state UNUSED)
{
    struct server *server = server_start();
    assert_status(raw_exchange(server, PUT_A "Transfer-Encoding: Chunked\r\n\r\n"
                                             "3;note=1\r\nnew\r\n0\r\nX-TTL: 60\r\n\r\n"),
                  201);
    assert_header(assert_body(GET(server, "/keys/a"), "new"), "X-TTL", NULL);
}

static void a_request_has_one_host(void **state UNUSED)
{
    struct server *server = server_start();
    assert_status(raw_exchange(server, "GET /stats HTTP/1.1\r\n\r\n"), 400);
    assert_status(raw_exchange(server, "GET /stats HTTP/1.1\r\nHost: cache.example\r\n"
                                       "Host: localhost\r\n\r\n"),
                  400);
}

static void a_chunked_client_that_keeps_sending_reads_its_413(void **state UNUSED)
{
    struct server *server = server_start("--max-value", "100k");
    int socket = slow_upload(server, "/keys/a", SLOW_CHUNKED);
    assert_true(raw_send(socket, text("%zx\r\n%s", 8 * MIB, text_repeat("x", 8 * MIB))));
    WAIT_UNTIL(stats_number(server, "overload.bytes") <= 256); // the refusal's own text
    assert_true(raw_send(socket, "\r\n0\r\n\r\n"));
    assert_problem(raw_reply(socket), 413, "value_too_large");
    close(socket);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(nothing_in_or_behind_a_doubtful_request_is_acted_on),
        TEST(a_folded_line_cannot_complete_a_headers_name),
        TEST(the_body_of_a_refused_or_bodiless_request_is_not_a_request),
        TEST(a_nul_cuts_nothing_short),
        TEST(trailers_cannot_cost_a_write_its_reply),
        TEST(a_trailer_is_not_a_header),
        TEST(a_request_has_one_host),
        TEST(a_chunked_client_that_keeps_sending_reads_its_413),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
