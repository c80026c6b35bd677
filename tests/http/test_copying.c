// Copying one instance to another with a listing, /batch/get?peek=true and /batch/put.
#include "tests/support/support.h"

#include <string.h>

static const struct request entries[] = {
    {"PUT", .path = "/keys/forever", .body = "no type and no deadline"},
    {"PUT", .path = "/keys/empty?ttl=1h"},
    {"PUT", .path = "/keys/red%20shoes+%C3%A9?ttl=90m", .body = "{}",
     .headers = {"Content-Type: application/json"}},
    {"PUT", .path = "/keys/binary?idle=30m", .body = "\0\xff", .size = 2,
     .headers = {"Content-Encoding: br"}},
    {"PUT", .path = "/keys/both?idle=30m&ttl=12h", .body = "1"},
    {"PUT", .path = "/keys/pinned?pin=true", .body = "1"},
    {"PUT", .path = "/keys/lock?ttl=1h", .body = "1", .headers = {"If-None-Match: *"}},
    {"PUT", .path = "/keys/timer?ttl=1h&queue=holds", .body = "order-17"},
    {"POST", .path = "/keys/counter?incr=7&ttl=1d"},
    {"POST", .path = "/keys/limiter?rate=7/1d&cost=4"},
};

static void copy(const struct server *from, const struct server *to)
{
    for (const char *cursor = ""; cursor;) {
        const cJSON *page = reply_json(GET(from, text("/keys?limit=3&cursor=%s", cursor))), *row;
        const char *keys = "";
        cJSON_ArrayForEach (row, json_at(page, "keys"))
            keys = text("%s%s%s", keys, *keys ? "," : "", json_print(json_at(row, "key")));
        const struct reply *found =
            POST(from, "/batch/get?peek=true", .body = text("{\"keys\":[%s]}", keys));
        assert_status(POST(to, "/batch/put", .body = assert_status(found, 200)->body), 200);
        cursor = cJSON_GetStringValue(json_at(page, "cursor"));
    }
}

static void the_copy_is_the_same_whatever_the_default_ttl_there(void **state UNUSED)
{
    static const char *const headers[] = {"Content-Type", "Content-Encoding", "X-Expires",
                                          "X-Idle",       "X-Pinned",         "X-Queue"};
    struct server *source = server_start(), *target = server_start("--default-ttl", "1m");
    for (size_t i = 0; i < COUNT_OF(entries); i++)
        assert_in_range(http_send(source, &entries[i])->status, 200, 201);
    copy(source, target);

    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        const char *path = entries[i].path;
        path = text("%.*s?peek=true", (int)strcspn(path, "?"), path);
        const struct reply *original = GET(source, path);
        const struct reply *copied =
            assert_bytes(GET(target, path), original->body, original->size);
        for (size_t header = 0; header < COUNT_OF(headers); header++)
            assert_header(copied, headers[header], reply_header(original, headers[header]));
        assert_int_equal(!reply_header(copied, "X-TTL"), !reply_header(original, "X-TTL"));
    }
    assert_json(reply_json(POST(target, "/keys/limiter?rate=7/1d")), "remaining", "2");
}

static void copying_changes_nothing_on_the_source(void **state UNUSED)
{
    struct server *source = server_start();
    keys_store(source, "/keys/a?idle=1h", "1");
    WAIT_UNTIL(keys_seconds_left(HEAD(source, "/keys/a")) < 3599.95);
    copy(source, server_start());
    assert_status(POST(source, "/batch/get?peek=true", .body = "{\"keys\":[\"absent\"]}"), 200);
    assert_true(keys_seconds_left(HEAD(source, "/keys/a")) < 3599.95);
    assert_int_equal(stats_number(source, "hits") + stats_number(source, "misses"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_copy_is_the_same_whatever_the_default_ttl_there),
        TEST(copying_changes_nothing_on_the_source),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
