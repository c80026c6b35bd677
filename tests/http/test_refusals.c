// No part of a request that would change its outcome is passed over in silence.
#include "tests/support/support.h"

#define ENTRIES "{\"entries\":[{\"key\":\"a\",\"value\":\"2\"}]}"

static void assert_refused(const struct request *request)
{
    struct server *server = server_start();
    keys_store(server, "/keys/a", "1");
    assert_status(http_send(server, request), 400);
    assert_body(GET(server, "/keys/a"), "1");
}

#define ASSERT_REFUSED(verb, ...)                                                                  \
    assert_refused(&(struct request){.method = (verb), .path = __VA_ARGS__})

static void writes_to_many_keys_take_no_condition(void **state UNUSED)
{
    ASSERT_REFUSED("POST", "/batch/put", .body = ENTRIES, .headers = {"If-None-Match: *"});
    ASSERT_REFUSED("POST", "/batch/delete", .body = "{\"keys\":[\"a\"]}",
                   .headers = {"If-Match: \"x\""});
    ASSERT_REFUSED("DELETE", "/keys?all=true", .headers = {"If-Match: \"x\""});
}

static void a_batch_takes_no_ttl_header(void **state UNUSED)
{
    ASSERT_REFUSED("POST", "/batch/put", .body = ENTRIES, .headers = {"X-TTL: 5"});
}

static void a_body_that_would_not_be_stored_is_refused(void **state UNUSED)
{
    ASSERT_REFUSED("POST", "/keys/a?incr=1", .body = "2");
    ASSERT_REFUSED("PATCH", "/keys/a?ttl=1h", .body = "2");
    ASSERT_REFUSED("POST", "/keys/a?incr=1", .body = "2",
                   .headers = {"Transfer-Encoding: chunked"});
}

static void an_etag_without_quotes_is_refused(void **state UNUSED)
{
    ASSERT_REFUSED("PUT", "/keys/a", .body = "2", .headers = {"If-None-Match: unquoted"});
}

static void a_list_of_etags_may_span_header_lines(void **state UNUSED)
{
    struct server *server = server_start();
    const char *etag = keys_store(server, "/keys/a", "1");
    const char *current = text("If-None-Match: %s", etag);
    const char *other = "If-None-Match: \"other\"";
    assert_status(PUT(server, "/keys/a", .body = "2", .headers = {current, other}), 412);
    assert_status(PUT(server, "/keys/a", .body = "2", .headers = {other, current}), 412);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(writes_to_many_keys_take_no_condition),      TEST(a_batch_takes_no_ttl_header),
        TEST(a_body_that_would_not_be_stored_is_refused), TEST(an_etag_without_quotes_is_refused),
        TEST(a_list_of_etags_may_span_header_lines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
