// Ranges, and what a 304 or a 412 tells a client about the entry.
#include "tests/support/support.h"

#include <stdio.h>
#include <string.h>

static const struct reply *get_range(const struct server *server, const char *range,
                                     const char *condition)
{
    return GET(server, "/keys/a", .headers = {text("Range: %s", range), condition});
}

static void one_range_of_bytes_is_a_206(void **state UNUSED)
{
    static const char *const ranges[][3] = {
        {"bytes=0-0", "0", "0-0"},          {"bytes=2-4", "234", "2-4"},
        {"bytes=7-", "789", "7-9"},         {"bytes=-2", "89", "8-9"},
        {"bytes=-99", "0123456789", "0-9"}, {"Bytes = 8 - 99999999999999999999999", "89", "8-9"},
    };
    struct server *server = server_start();
    const struct reply *stored =
        PUT(server, "/keys/a", .body = "0123456789", .headers = {"Content-Type: video/webm"});
    assert_header(HEAD(server, "/keys/a"), "Accept-Ranges", "bytes");
    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        const struct reply *reply = assert_status(get_range(server, ranges[i][0], NULL), 206);
        assert_string_equal(reply->body, ranges[i][1]);
        assert_header(reply, "Content-Range", text("bytes %s/10", ranges[i][2]));
        assert_header(reply, "Content-Type", "video/webm");
        assert_header(reply, "ETag", reply_header(stored, "ETag"));
    }
}

static void a_range_beyond_the_end_is_416_and_any_other_form_is_ignored(void **state UNUSED)
{
    static const char *const beyond[] = {"bytes=10-", "bytes=-0", "bytes=99999999999999999999-"};
    static const char *const ignored[] = {"bytes=0-1,4-5", "bytes=5-2", "bytes=-",
                                          "bytes=a-b",     "items=0-1", "0-1"};
    struct server *server = server_start();
    assert_problem(get_range(server, "bytes=0-1", NULL), 404, "not_found");
    keys_store(server, "/keys/a", "0123456789");
    for (size_t i = 0; i < COUNT_OF(beyond); i++)
        assert_header(
            assert_problem(get_range(server, beyond[i], NULL), 416, "range_not_satisfiable"),
            "Content-Range", "bytes */10");
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        assert_body(get_range(server, ignored[i], NULL), "0123456789");
    assert_header(assert_status(HEAD(server, "/keys/a", .headers = {"Range: bytes=0-1"}), 200),
                  "Content-Length", "10");
}

static void if_range_never_splices_two_values(void **state UNUSED)
{
    struct server *server = server_start();
    const char *old = keys_store(server, "/keys/a", "old old");
    assert_status(get_range(server, "bytes=4-", text("If-Range: %s", old)), 206);
    const char *etag = keys_store(server, "/keys/a", "new new");
    const char *const others[] = {old, text("W/%s", etag), "*", "Mon, 04 Jan 2027 12:00:00 GMT"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_body(get_range(server, "bytes=4-", text("If-Range: %s", others[i])), "new new");
    assert_status(get_range(server, "bytes=4-", text("If-Match: %s", old)), 412);
    assert_status(get_range(server, "bytes=4-", text("If-None-Match: %s", etag)), 304);
}

static void curl_resumes_a_download_unless_the_value_has_changed(void **state UNUSED)
{
    struct server *server = server_start();
    char *value = text_repeat("0123456789", 300000);
    const char *condition = text("If-Range: %s", keys_store(server, "/keys/a", value));
    const char *url = text("%s/keys/a", server->url), *half = text("%.1234567s", value);
    const char *path = scratch_file(half);
    struct outcome outcome = run("curl", "-qsSf", "--noproxy", "*", "-C", "-", "-o", path, url);
    assert_int_equal(outcome.status, 0);
    assert_true(strcmp(text_of_file(path, NULL), value) == 0);

    keys_store(server, "/keys/a", text_repeat("x", 3000000));
    path = scratch_file(half);
    outcome = run("curl", "-qsSf", "--noproxy", "*", "-C", "-", "-H", condition, "-o", path, url);
    assert_int_equal(outcome.status, CURLE_RANGE_ERROR);
    assert_true(strcmp(text_of_file(path, NULL), half) == 0);
}

static void a_412_has_the_current_etag_and_explains_a_weak_one(void **state UNUSED)
{
    static const char *const methods[] = {"GET", "PUT", "PATCH", "DELETE"};
    struct server *server = server_start();
    assert_header(assert_status(PUT(server, "/keys/a", .headers = {"If-Match: *"}), 412), "ETag",
                  NULL);
    const char *etag = keys_store(server, "/keys/a", "1");
    assert_header(PUT(server, "/keys/a", .headers = {"If-None-Match: *"}), "ETag", etag);
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        const char *path = strcmp(methods[i], "PATCH") == 0 ? "/keys/a?ttl=1h" : "/keys/a";
        const struct reply *stale = HTTP(server, methods[i], path, .headers = {"If-Match: \"x\""});
        assert_header(assert_problem(stale, 412, "precondition_failed"), "ETag", etag);
        assert_null(strstr(stale->body, "weak"));
        const struct reply *weak =
            HTTP(server, methods[i], path, .headers = {text("If-Match: W/%s", etag)});
        assert_contains(assert_header(weak, "ETag", etag)->body, "A proxy that compresses");
    }
}

static void a_304_says_when_the_deadline_has_gone(void **state UNUSED)
{
    struct server *server = server_start();
    double since = now_ms();
    const char *condition = text("If-None-Match: %s", keys_store(server, "/keys/a?ttl=1h", "1"));
    assert_countdown(assert_status(GET(server, "/keys/a", .headers = {condition}), 304), 3600,
                     since);
    assert_status(PATCH(server, "/keys/a?ttl=0"), 204);
    assert_header(assert_status(GET(server, "/keys/a", .headers = {condition}), 304), "X-TTL", "0");
    assert_header(GET(server, "/keys/a"), "X-TTL", NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(one_range_of_bytes_is_a_206),
        TEST(a_range_beyond_the_end_is_416_and_any_other_form_is_ignored),
        TEST(if_range_never_splices_two_values),
        TEST(curl_resumes_a_download_unless_the_value_has_changed),
        TEST(a_412_has_the_current_etag_and_explains_a_weak_one),
        TEST(a_304_says_when_the_deadline_has_gone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
