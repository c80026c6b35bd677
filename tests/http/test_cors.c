// What pages in a browser may do.
#include "tests/support/support.h"

#include <string.h>

#define APP "https://app.example"
#define ALLOW_ORIGIN "Access-Control-Allow-Origin"

static const struct reply *put_from(const struct server *server, const char *origin)
{
    return PUT(server, "/keys/a", .body = "1", .headers = {text("Origin: %s", origin)});
}

static const struct reply *preflight_from(const struct server *server, const char *origin)
{
    return HTTP(server, "OPTIONS", "/keys/a?ttl=5",
                .headers = {text("Origin: %s", origin), "Access-Control-Request-Method: PUT",
                            "Access-Control-Request-Headers: authorization,x-ttl"});
}

static void only_its_own_origin_may_call_by_default(void **state UNUSED)
{
    struct server *server = server_start();
    const char *const others[] = {APP, "null", "http://127.0.0.1", text("%s0", server->url),
                                  text("%s.example", server->url)};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        assert_header(assert_problem(put_from(server, others[i]), 403, "forbidden_origin"),
                      ALLOW_ORIGIN, NULL);
        assert_problem(preflight_from(server, others[i]), 403, "forbidden_origin");
    }
    assert_problem(GET(server, "/events", .headers = {"Origin: " APP}), 403, "forbidden_origin");
    assert_false(keys_exist(server, "/keys/a"));
    assert_status(put_from(server, server->url), 201);
}

// A browser that has been given the password sends it with any page's form.
static void a_token_does_not_excuse_another_origin(void **state UNUSED)
{
    struct server *server = server_start("LAPSE_TOKEN=secret");
    server->token = "secret";
    assert_problem(put_from(server, APP), 403, "forbidden_origin");
}

static void a_listed_origin_must_match_whole(void **state UNUSED)
{
    static const char *const near[] = {"http://app.example", "https://app.example:444",
                                       "https://app.example.test", "https://app.exampl", "null"};
    struct server *server =
        server_start("--cors-origin", APP, "--cors-origin", "http://localhost:3000/");
    for (size_t i = 0; i < COUNT_OF(near); i++)
        assert_header(assert_status(put_from(server, near[i]), 403), ALLOW_ORIGIN, NULL);
    assert_header(assert_status(put_from(server, APP), 201), ALLOW_ORIGIN, APP);
    assert_header(assert_status(put_from(server, "http://localhost:3000"), 204), ALLOW_ORIGIN,
                  "http://localhost:3000");
    assert_header(assert_header(GET(server, "/keys/a"), "Vary", "Origin"), ALLOW_ORIGIN, NULL);
}

static void a_preflight_needs_no_token_and_the_request_does(void **state UNUSED)
{
    struct server *server = server_start("LAPSE_TOKEN=secret", "--cors-origin", APP);
    const struct reply *reply = assert_status(preflight_from(server, APP), 204);
    assert_header(reply, ALLOW_ORIGIN, APP);
    assert_header(reply, "Access-Control-Allow-Methods", "GET, HEAD, PUT, POST, PATCH, DELETE");
    assert_header(reply, "Access-Control-Allow-Headers", "authorization,x-ttl");
    assert_header(assert_problem(put_from(server, APP), 401, "unauthorized"), ALLOW_ORIGIN, APP);
}

static void an_allowed_page_can_read_values_errors_and_streams(void **state UNUSED)
{
    struct server *server = server_start("--cors-origin", "*");
    assert_status(PUT(server, "/keys/a?ttl=1h", .body = "1", .headers = {"Content-Encoding: br"}),
                  201);
    const struct reply *replies[] = {
        assert_body(GET(server, "/keys/a", .headers = {"Origin: " APP}), "1"),
        assert_status(POST(server, "/keys/b?lease=1s", .headers = {"Origin: " APP}), 404),
        assert_status(GET(server, "/nothing", .headers = {"Origin: " APP}), 404),
        stream_reply(stream_open(server, "/events", .headers = {"Origin: " APP})),
    };
    for (size_t i = 0; i < COUNT_OF(replies); i++) {
        assert_header(replies[i], ALLOW_ORIGIN, APP);
        assert_header(replies[i], "Access-Control-Expose-Headers",
                      "ETag, X-TTL, X-Lease, Retry-After, X-Idle, X-Expires, X-Pinned, X-Queue, "
                      "Content-Range, Accept-Ranges");
        assert_header(replies[i], "Access-Control-Allow-Credentials", NULL);
    }
}

static const struct reply *assert_cannot_be_embedded(const struct reply *reply)
{
    assert_header(reply, "X-Content-Type-Options", "nosniff");
    return assert_header(reply, "Cross-Origin-Resource-Policy", "same-origin");
}

static void a_stored_page_never_runs_however_it_is_fetched(void **state UNUSED)
{
    struct server *server = server_start();
    assert_status(PUT(server, "/keys/a", .body = "<script>alert(1)</script>",
                      .headers = {"Content-Type: text/html"}),
                  201);
    const struct reply *replies[] = {
        assert_status(GET(server, "/keys/a"), 200),
        assert_status(GET(server, "/keys/a?peek=true"), 200),
        assert_status(GET(server, "/keys/a", .headers = {"If-None-Match: *"}), 304),
        assert_status(POST(server, "/keys/a?lease=1s"), 200),
        assert_status(DELETE(server, "/keys/a?return=value"), 200),
    };
    for (size_t i = 0; i < COUNT_OF(replies); i++)
        assert_header(assert_cannot_be_embedded(replies[i]), "Content-Security-Policy", "sandbox");
}

static void no_other_answer_can_be_embedded_either(void **state UNUSED)
{
    struct server *server = server_start();
    assert_cannot_be_embedded(assert_status(GET(server, "/keys/absent"), 404));
    assert_cannot_be_embedded(GET(server, "/keys"));
    assert_cannot_be_embedded(GET(server, "/stats"));
    assert_cannot_be_embedded(stream_reply(stream_open(server, "/events")));
    assert_contains(reply_header(GET(server, "/"), "Content-Security-Policy"),
                    "frame-ancestors 'none'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_its_own_origin_may_call_by_default),
        TEST(a_token_does_not_excuse_another_origin),
        TEST(a_listed_origin_must_match_whole),
        TEST(a_preflight_needs_no_token_and_the_request_does),
        TEST(an_allowed_page_can_read_values_errors_and_streams),
        TEST(a_stored_page_never_runs_however_it_is_fetched),
        TEST(no_other_answer_can_be_embedded_either),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
