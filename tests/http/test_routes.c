// Rules that hold on every route: methods, query names and the shape of errors.
#include "tests/support/support.h"

#include <string.h>

static const char *const get_routes[] = {
    "/keys/a", "/keys",    "/events",  "/monitors", "/monitors/ttl", "/monitors/capacity",
    "/stats",  "/metrics", "/healthz", "/readyz",   "/openapi.yaml",
};

static void every_get_route_answers_head_and_ignores_the_cache_buster(void **state UNUSED)
{
    struct server *server = server_start();
    keys_store(server, "/keys/a", "1");
    for (size_t i = 0; i < COUNT_OF(get_routes); i++) {
        struct stream *got = stream_open(server, text("%s?_=1798761600", get_routes[i]));
        const struct reply *head = assert_status(HEAD(server, get_routes[i]), 200);
        assert_header(assert_status(stream_reply(got), 200), "Content-Type",
                      reply_header(head, "Content-Type"));
    }
}

static void an_unknown_parameter_is_named_and_refused(void **state UNUSED)
{
    struct server *server = server_start();
    keys_store(server, "/keys/a", "old");
    for (size_t i = 0; i < COUNT_OF(get_routes); i++)
        assert_problem(GET(server, text("%s?tll=5", get_routes[i])), 400, "unknown_parameter");
    const struct reply *refusal = PUT(server, "/keys/a?tll=5", .body = "new");
    assert_contains(assert_problem(refusal, 400, "unknown_parameter")->body, "tll");
    assert_problem(PUT(server, "/keys/a?%FF%22=5", .body = "new"), 400, "unknown_parameter");
    assert_problem(PUT(server, "/keys/a?prefix=a", .body = "new"), 400, "unknown_parameter");
    assert_problem(DELETE(server, "/keys/a?all=true"), 400, "unknown_parameter");
    assert_body(GET(server, "/keys/a"), "old");
}

static void query_names_match_in_any_case_and_may_be_escaped(void **state UNUSED)
{
    static const char *const queries[] = {"TTL=1h", "%74tl=%31h", "ttl=1h&", "&tTl=1h", "IDLE=1h"};
    struct server *server = server_start();
    for (size_t i = 0; i < COUNT_OF(queries); i++) {
        double since = now_ms();
        keys_store(server, text("/keys/%zu?%s", i, queries[i]), "1");
        assert_countdown(GET(server, text("/keys/%zu?", i)), 3600, since);
    }
}

static void reads_ignore_ttl_and_idle(void **state UNUSED)
{
    struct server *server = server_start();
    keys_store(server, "/keys/a", "1");
    assert_body(GET(server, "/keys/a?ttl=1ms&idle=1ms"), "1");
    assert_status(HEAD(server, "/keys/a?ttl=keep"), 200);
    assert_header(assert_body(GET(server, "/keys/a"), "1"), "X-TTL", NULL);
}

static void a_wrong_method_lists_the_right_ones(void **state UNUSED)
{
    static const struct {
        const char *method, *path, *allowed;
    } cases[] = {
        {"TRACE", "/keys/a", "PATCH"},         {"PUT", "/keys", "DELETE"},
        {"GET", "/batch/get", "POST"},         {"POST", "/stats", "HEAD"},
        {"GET", "/monitors/ttl/stop", "POST"}, {"DELETE", "/events", "GET"},
    };
    struct server *server = server_start();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct reply *reply = HTTP(server, cases[i].method, cases[i].path);
        assert_problem(reply, 405, "method_not_allowed");
        assert_json(reply_json(reply), "title", "\"Method Not Allowed\"");
        assert_contains(reply_header(reply, "Allow"), cases[i].allowed);
        assert_null(strstr(reply_header(reply, "Allow"), cases[i].method));
    }
    assert_json(reply_json(GET(server, "/monitors/ttl")), "running", "true");
}

static void an_unknown_path_is_not_a_missing_key(void **state UNUSED)
{
    static const char *const paths[] = {
        "/key/a", "/keysa", "/stats/x", "/batch", "/monitors/gc", "/dashboard/none.js", "/%FF"};
    struct server *server = server_start();
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        assert_problem(GET(server, paths[i]), 404, "no_route");
    assert_problem(POST(server, "/monitors/gc/run"), 404, "no_route");
    assert_problem(POST(server, "/monitors/ttl/pause"), 404, "no_route");
}

static void health_and_the_spec_are_served(void **state UNUSED)
{
    struct server *server = server_start();
    assert_json(reply_json(GET(server, "/healthz")), "", "{\"status\":\"ok\"}");
    assert_json(reply_json(GET(server, "/readyz")), "", "{\"status\":\"ready\"}");
    const struct reply *spec = GET(server, "/openapi.yaml");
    assert_body(spec, text_of_file("openapi.yaml", NULL));
    assert_contains(spec->body, "\n  version: " LAPSE_VERSION "\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(every_get_route_answers_head_and_ignores_the_cache_buster),
        TEST(an_unknown_parameter_is_named_and_refused),
        TEST(query_names_match_in_any_case_and_may_be_escaped),
        TEST(reads_ignore_ttl_and_idle),
        TEST(a_wrong_method_lists_the_right_ones),
        TEST(an_unknown_path_is_not_a_missing_key),
        TEST(health_and_the_spec_are_served),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
