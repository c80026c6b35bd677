// Walking the keys, and deleting them by prefix.
#include "tests/support/support.h"

#include <stdlib.h>
#include <string.h>

enum {
    KEYS = 2000
};

// Follows the cursor to the end, and checks that it met each of PREFIX0 to PREFIX(count - 1).
static void walk(const struct server *server, const char *prefix, int count, int limit,
                 void (*between_pages)(const struct server *, int page))
{
    bool *seen = scratch_alloc((size_t)count);
    const char *cursor = "";
    for (int page = 0; cursor; page++) {
        CHECK(page < 10000, "the walk does not end");
        const cJSON *reply = reply_json(assert_status(
            GET(server, text("/keys?prefix=%s&limit=%d%s", prefix, limit, cursor)), 200));
        assert_in_range(cJSON_GetArraySize(json_at(reply, "keys")), 0, limit);
        const cJSON *entry;
        cJSON_ArrayForEach (entry, json_at(reply, "keys")) {
            const char *key = json_string(entry, "key");
            assert_memory_equal(key, prefix, strlen(prefix));
            long number = strtol(key + strlen(prefix), NULL, 10);
            assert_in_range(number, 0, count - 1);
            seen[number] = true;
        }
        cursor = cJSON_IsNull(json_at(reply, "cursor"))
                     ? NULL
                     : text("&cursor=%s", json_string(reply, "cursor"));
        if (between_pages)
            between_pages(server, page);
    }
    for (int i = 0; i < count; i++)
        CHECK(seen[i], "the walk missed %s%d", prefix, i);
}

static void a_page_gives_each_key_with_its_size_and_ttl(void **state UNUSED)
{
    struct server *server = server_start();
    assert_json(reply_json(GET(server, "/keys")), "", "{\"keys\":[],\"cursor\":null}");
    keys_store(server, "/keys/a%22%5C%E6%97%A5", "12345");
    keys_store(server, "/keys/b?ttl=1h", "");
    assert_json(reply_json(GET(server, "/keys?prefix=a")), "",
                "{\"keys\":[{\"key\":\"a\\\"\\\\日\",\"size\":5}],\"cursor\":null}");
    assert_in_range(json_number(reply_json(GET(server, "/keys?prefix=b")), "keys.0.ttl"), 3500,
                    3600);
    assert_int_equal(stats_number(server, "hits"), 0);
}

static void pages_keep_to_the_limit_and_cover_every_key(void **state UNUSED)
{
    struct server *server = server_start();
    keys_fill(server, "many/", KEYS, "1", "0");
    keys_fill(server, "few/", 200, "1", "0");
    assert_in_range(cJSON_GetArraySize(json_at(reply_json(GET(server, "/keys")), "keys")), 50, 100);
    walk(server, "many/", KEYS, 10000, NULL);
    walk(server, "many/", KEYS, 7, NULL);
    walk(server, "few/", 200, 1, NULL);
}

static void grow_then_shrink(const struct server *server, int page)
{
    if (page == 2 || page == 5)
        keys_fill(server, text("other/%d/", page), 10 * KEYS, "1", "0");
    if (page == 12)
        assert_int_equal(json_number(reply_json(DELETE(server, "/keys?prefix=other/")), "deleted"),
                         20 * KEYS);
}

static void a_walk_misses_nothing_while_the_table_is_resized(void **state UNUSED)
{
    struct server *server = server_start();
    keys_fill(server, "stable/", KEYS, "1", "0");
    walk(server, "stable/", KEYS, 100, grow_then_shrink);
    assert_int_equal(stats_number(server, "size"), KEYS);
}

static void a_plus_is_a_space_in_a_query_but_not_in_a_path(void **state UNUSED)
{
    struct server *server = server_start();
    keys_store(server, "/keys/a+b", "1");
    keys_store(server, "/keys/a%20b", "1");
    assert_json(reply_json(GET(server, "/keys?prefix=a+")), "keys",
                "[{\"key\":\"a b\",\"size\":1}]");
    assert_json(reply_json(GET(server, "/keys?prefix=a%2B")), "keys",
                "[{\"key\":\"a+b\",\"size\":1}]");
    assert_json(reply_json(GET(server, "/keys?prefix=a%20")), "keys",
                "[{\"key\":\"a b\",\"size\":1}]");
}

static void bad_listing_parameters_are_refused(void **state UNUSED)
{
    static const char *const queries[] = {"limit=0",    "limit=10001",      "limit=-1",
                                          "limit=ten",  "limit=",           "cursor=not-one",
                                          "prefix=%zz", "prefix=a&prefix=b"};
    struct server *server = server_start();
    for (size_t i = 0; i < COUNT_OF(queries); i++)
        assert_problem(GET(server, text("/keys?%s", queries[i])), 400, "bad_parameter");
}

static void deleting_many_keys_takes_an_explicit_scope(void **state UNUSED)
{
    static const char *const vague[] = {"",      "?prefix=",   "?prefix",      "?all=false",
                                        "?all=", "?all=maybe", "?prefix=a%00", "?prefix=&all=true",
                                        "/",     "/?all=true"};
    struct server *server = server_start();
    keys_fill(server, "a/", KEYS, "1", "1h");
    keys_fill(server, "a", 10, "1", "0");
    keys_fill(server, "b", 10, "1", "0");
    for (size_t i = 0; i < COUNT_OF(vague); i++)
        assert_status(DELETE(server, text("/keys%s", vague[i])), 400);

    assert_json(reply_json(DELETE(server, "/keys?prefix=a%2F")), "",
                text("{\"deleted\":%d}", KEYS));
    assert_json(reply_json(DELETE(server, "/keys?prefix=a/")), "deleted", "0");
    assert_json(reply_json(DELETE(server, "/keys?prefix=b1")), "deleted", "1");
    assert_json(reply_json(DELETE(server, "/keys?all=true")), "deleted", "19");
    assert_int_equal(stats_number(server, "size"), 0);
    assert_int_equal(stats_number(server, "deletes"), KEYS + 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_page_gives_each_key_with_its_size_and_ttl),
        TEST(pages_keep_to_the_limit_and_cover_every_key),
        TEST(a_walk_misses_nothing_while_the_table_is_resized),
        TEST(a_plus_is_a_space_in_a_query_but_not_in_a_path),
        TEST(bad_listing_parameters_are_refused),
        TEST(deleting_many_keys_takes_an_explicit_scope),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
