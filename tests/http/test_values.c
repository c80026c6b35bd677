// What a key may be, and that a value comes back exactly as it went in.
#include "tests/support/support.h"

static void put_get_and_delete_answer_as_documented(void **state UNUSED)
{
    struct server *server = server_start();
    assert_problem(GET(server, "/keys/a"), 404, "not_found");
    assert_status(PUT(server, "/keys/a", .body = "one"), 201);
    const struct reply *put = assert_status(PUT(server, "/keys/a", .body = "two"), 204);

    const struct reply *got = assert_body(GET(server, "/keys/a"), "two");
    assert_non_null(reply_header(put, "ETag"));
    assert_header(got, "ETag", reply_header(put, "ETag"));
    assert_header(got, "Content-Type", "application/octet-stream");
    assert_header(got, "Cache-Control", "no-cache");
    assert_header(got, "X-TTL", NULL);
    assert_header(assert_status(HEAD(server, "/keys/a"), 200), "Content-Length", "3");

    assert_status(DELETE(server, "/keys/a"), 204);
    assert_status(DELETE(server, "/keys/a"), 204);
    assert_false(keys_exist(server, "/keys/a"));
}

static void lookalike_keys_are_distinct(void **state UNUSED)
{
    static const char *const keys[] = {
        "a",   "A",     "a.json",  "a/b",       "a//b", "a/b/",         "/a",
        "a+b", "a%20b", "a%252Fb", "%E6%97%A5", ".",    "..",           "a/../b",
        "b",   "a%3Fb", "a%23b",   "a;b",       "a%25", "%F0%9F%98%80",
    };
    struct server *server = server_start();
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        assert_status(PUT(server, text("/keys/%s", keys[i]), .body = keys[i]), 201);
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        assert_body(GET(server, text("/keys/%s", keys[i])), keys[i]);
    assert_int_equal(stats_number(server, "size"), COUNT_OF(keys));
}

static void a_key_is_decoded_once(void **state UNUSED)
{
    struct server *server = server_start();
    keys_store(server, "/keys/a/b+c", "slash");
    keys_store(server, "/keys/%e6%97%a5", "day");
    assert_body(GET(server, "/keys/a%2Fb%2Bc"), "slash");
    assert_body(GET(server, "/keys/%61%2fb+c"), "slash");
    assert_body(GET(server, "/keys/日"), "day");
    assert_false(keys_exist(server, "/keys/a%252Fb+c"));
}

static void bad_keys_are_refused(void **state UNUSED)
{
    static const char *const keys[] = {
        "",     "a%00b", "a%00",    "x%zz", "a%",     "a%4",    "a%0Ab",
        "a%09", "a%7F",  "a%C2%85", "%FF",  "%C0%AF", "%E6%97", "%ED%A0%80",
    };
    struct server *server = server_start();
    keys_store(server, "/keys/a", "old");
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const char *path = text("/keys/%s", keys[i]);
        assert_problem(PUT(server, path, .body = "new"), 400, "bad_key");
        assert_problem(GET(server, path), 400, "bad_key");
        assert_problem(DELETE(server, path), 400, "bad_key");
    }
    assert_body(GET(server, "/keys/a"), "old");
    assert_int_equal(stats_number(server, "size"), 1);
}

static void the_key_limit_counts_decoded_bytes(void **state UNUSED)
{
    struct server *server = server_start();
    const char *longest = text("/keys/%s", text_repeat("%C3%A9", 512));
    keys_store(server, longest, "fits");
    assert_body(GET(server, longest), "fits");
    const struct reply *refusal = PUT(server, text("%sx", longest), .body = "1");
    assert_contains(assert_problem(refusal, 400, "bad_key")->body, "024");
}

static void any_bytes_round_trip_sized_or_chunked(void **state UNUSED)
{
    enum {
        LARGEST = 3 * 1024 * 1024 + 1
    };
    static const size_t sizes[] = {0, 1, 256, 16383, 16384, 65537, LARGEST};
    static const char *const ways[] = {"Expect:", "Expect: 100-continue",
                                       "Transfer-Encoding: chunked"};
    struct server *server = server_start();
    char *bytes = scratch_alloc(LARGEST);
    for (size_t i = 0; i < LARGEST; i++)
        bytes[i] = (char)(i + i / 256);
    for (size_t way = 0; way < COUNT_OF(ways); way++) {
        for (size_t i = 0; i < COUNT_OF(sizes); i++) {
            const char *path = text("/keys/%zu/%zu", way, sizes[i]);
            assert_status(
                PUT(server, path, .body = bytes, .size = sizes[i], .headers = {ways[way]}), 201);
            assert_bytes(GET(server, path), bytes, sizes[i]);
        }
    }
}

static void content_headers_are_stored_with_the_value(void **state UNUSED)
{
    static const char gzipped[] =
        "\x1f\x8b\x08\0\0\0\0\0\0\x03\xcb\xc8\x04\0\xac\x2a\x93\xd8\x02\0\0\0";
    const char *const types[] = {"application/json", "text/plain; charset=ISO-8859-1", "Image/PNG",
                                 text("application/x-%s", text_repeat("long", 30))};
    struct server *server = server_start();
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        const char *path = text("/keys/%zu", i);
        assert_status(
            PUT(server, path, .body = gzipped, .size = sizeof gzipped - 1,
                .headers = {text("Content-Type: %s", types[i]), "Content-Encoding: gzip"}),
            201);
        const struct reply *got = assert_bytes(GET(server, path), gzipped, sizeof gzipped - 1);
        assert_header(got, "Content-Type", types[i]);
        assert_header(got, "Content-Encoding", "gzip");
    }
    assert_status(PUT(server, "/keys/0", .body = "1", .headers = {"Content-Type;"}), 204);
    assert_header(GET(server, "/keys/0"), "Content-Type", "application/octet-stream");
    assert_header(GET(server, "/keys/0"), "Content-Encoding", NULL);
}

static void stored_json_is_left_alone(void **state UNUSED)
{
    const char *sloppy = " { \"n\": 9007199254740993, \"n\": 1.50 ";
    struct server *server = server_start();
    assert_status(
        PUT(server, "/keys/a", .body = sloppy, .headers = {"Content-Type: application/json"}), 201);
    assert_body(GET(server, "/keys/a"), sloppy);
}

static void post_stores_only_if_it_has_a_body(void **state UNUSED)
{
    struct server *server = server_start();
    const char *form = "Content-Type: application/x-www-form-urlencoded";
    assert_status(POST(server, "/keys/a?ttl=1h", .body = "x=1&ttl=%20", .headers = {form}), 201);
    assert_problem(POST(server, "/keys/a"), 400, "missing_body");
    assert_problem(POST(server, "/keys/a", .body = ""), 400, "missing_body");
    assert_true(keys_seconds_left(assert_body(GET(server, "/keys/a"), "x=1&ttl=%20")) > 0);
    assert_status(PUT(server, "/keys/a"), 204);
    assert_body(GET(server, "/keys/a"), "");
}

static void a_refused_write_leaves_the_value_and_its_deadline(void **state UNUSED)
{
    struct server *server = server_start("--max-value", "1k");
    double since = now_ms();
    const char *value = text_repeat("v", 1024);
    const char *etag = keys_store(server, "/keys/a?ttl=1h", value);

    const char *over = text_repeat("v", 1025);
    const struct reply *refusal = PUT(server, "/keys/a?ttl=1", .body = over);
    assert_contains(assert_problem(refusal, 413, "value_too_large")->body, "--max-value");
    assert_problem(PUT(server, "/keys/a", .body = over, .headers = {"Transfer-Encoding: chunked"}),
                   413, "value_too_large");
    assert_problem(
        PUT(server, "/keys/a", .body = "part", .headers = {"Content-Range: bytes 0-3/9"}), 400,
        "bad_header");

    const struct reply *got = assert_body(GET(server, "/keys/a"), value);
    assert_header(got, "ETag", etag);
    assert_countdown(got, 3600, since);
}

static void a_stored_page_cannot_run_as_script(void **state UNUSED)
{
    struct server *server = server_start();
    assert_status(PUT(server, "/keys/a", .body = "<script>1</script>",
                      .headers = {"Content-Type: text/html"}),
                  201);
    const struct reply *ways[] = {GET(server, "/keys/a"), POST(server, "/keys/a?lease=1"),
                                  DELETE(server, "/keys/a?return=value")};
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        assert_header(assert_status(ways[i], 200), "X-Content-Type-Options", "nosniff");
        assert_contains(reply_header(ways[i], "Content-Security-Policy"), "sandbox");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(put_get_and_delete_answer_as_documented),
        TEST(lookalike_keys_are_distinct),
        TEST(a_key_is_decoded_once),
        TEST(bad_keys_are_refused),
        TEST(the_key_limit_counts_decoded_bytes),
        TEST(any_bytes_round_trip_sized_or_chunked),
        TEST(content_headers_are_stored_with_the_value),
        TEST(stored_json_is_left_alone),
        TEST(post_stores_only_if_it_has_a_body),
        TEST(a_refused_write_leaves_the_value_and_its_deadline),
        TEST(a_stored_page_cannot_run_as_script),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
