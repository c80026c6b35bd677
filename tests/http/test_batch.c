// /batch/get, /batch/put and /batch/delete, and the JSON that they take.
#include "tests/support/support.h"

#include <string.h>

// JSON written with ' for ", to keep it readable.
static const char *quoted(const char *source)
{
    char *json = text("%s", source);
    for (char *mark = json; (mark = strchr(mark, '\''));)
        *mark = '"';
    return json;
}

static const struct reply *batch(const struct server *server, const char *action, const char *body)
{
    return POST(server, text("/batch/%s", action), .body = quoted(body));
}

static void entries_come_back_in_the_order_asked(void **state UNUSED)
{
    struct server *server = server_start();
    assert_json(reply_json(batch(server, "put",
                                 "{'entries':[{'key':'a','value':'0'},null,{'key':'a','value':'1','"
                                 "ttl':60},{'key':'b%2F','value':''}]}")),
                "", "{\"stored\":3}");
    const struct reply *single = assert_body(GET(server, "/keys/a"), "1");
    assert_header(single, "Content-Type", "text/plain; charset=utf-8");
    assert_body(GET(server, "/keys/b%252F"), "");

    const cJSON *got = reply_json(batch(server, "get", "{'keys':['b%2F','absent','a','a']}"));
    assert_int_equal(cJSON_GetArraySize(json_at(got, "entries")), 4);
    assert_string_equal(json_string(got, "entries.0.key"), "b%2F");
    assert_json(got, "entries.0.ttl", NULL);
    assert_json(got, "entries.1", "null");
    assert_string_equal(json_string(got, "entries.2.etag"), reply_header(single, "ETag"));
    assert_string_equal(json_string(got, "entries.3.value"), "1");
    assert_in_range(json_number(got, "entries.3.ttl"), 30, 60);

    assert_json(reply_json(batch(server, "delete", "{'keys':['a','a','absent']}")), "",
                "{\"deleted\":1}");
    assert_json(reply_json(batch(server, "get", "{'keys':[]}")), "", "{\"entries\":[]}");
    assert_json(reply_json(batch(server, "put", "{'entries':[]}")), "stored", "0");
    assert_int_equal(stats_number(server, "size"), 1);
}

static void what_get_returns_restores_every_byte(void **state UNUSED)
{
    char every_byte[256];
    for (int i = 0; i < 256; i++)
        every_byte[i] = (char)i;
    const struct {
        struct request put;
        bool binary;
    } cases[] = {
        {{.body = every_byte, .size = 256}, true},
        {{.body = "a\0b", .size = 3, .headers = {"Content-Type: text/plain"}}, true},
        {{.body = "caf\xe9", .headers = {"Content-Type: text/x; a=\"\\\"", "Content-Encoding: br"}},
         true},
        {{.body = "\xed\xa0\x80"}, true},
        {{.body = every_byte + 1, .size = 127, .headers = {"Content-Type: text/x-ascii"}}, false},
        {{.body = "\xef\xbb\xbf日本 😀 \xe2\x80\xa8", .headers = {"Content-Type: text/html"}},
         false},
        {{.body = "{\"n\": 9007199254740993, \"s\": \"\\u0000\\n\"}\n",
          .headers = {"Content-Type: application/json"}},
         false},
    };
    struct server *source = server_start();
    struct server *copy = server_start();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct request put = cases[i].put;
        put.method = "PUT";
        put.path = "/keys/%22%E6%97%A5?ttl=1h";
        double since = now_ms();
        assert_in_range(http_send(source, &put)->status, 201, 204);
        const struct reply *dump = batch(source, "get", "{'keys':['absent','\\'\\u65e5']}");
        assert_true(reply_is_text(dump));
        assert_json(reply_json(dump), "entries.1.encoding", cases[i].binary ? "\"base64\"" : NULL);
        assert_int_equal(!json_at(reply_json(dump), "entries.1.content_type"), !put.headers[0]);
        assert_json(reply_json(POST(copy, "/batch/put", .body = dump->body)), "stored", "1");

        const struct reply *original = GET(source, put.path);
        const struct reply *restored =
            assert_bytes(GET(copy, put.path), put.body, put.size ? put.size : strlen(put.body));
        assert_header(restored, "Content-Type", reply_header(original, "Content-Type"));
        assert_header(restored, "Content-Encoding", reply_header(original, "Content-Encoding"));
        assert_countdown(restored, 3600, since);
    }
}

static void a_quote_is_escaped_wherever_it_lies_in_a_value(void **state UNUSED)
{
    struct server *server = server_start();
    for (size_t length = 15; length < 50; length += 6) {
        for (size_t at = 0; at < length; at++) {
            char *value = text_repeat("v", length);
            value[at] = '"';
            keys_store(server, "/keys/a", value);
            const cJSON *got = reply_json(batch(server, "get", "{'keys':['a']}"));
            assert_string_equal(json_string(got, "entries.0.value"), value);
        }
    }
}

static void expiry_is_a_number_of_seconds_or_a_duration(void **state UNUSED)
{
    static const struct {
        const char *fields;
        double seconds;
    } cases[] = {{"'ttl':90.5", 90.5},
                 {"'ttl':1e2", 100},
                 {"'ttl':'1h30m'", 5400},
                 {"'idle':600", 600},
                 {"'ttl':'2h','idle':'1h'", 3600}};
    struct server *server = server_start();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        double since = now_ms();
        assert_status(
            batch(server, "put", text("{'entries':[{'key':'a','value':'1',%s}]}", cases[i].fields)),
            200);
        assert_countdown(GET(server, "/keys/a"), cases[i].seconds, since);
    }
    assert_status(batch(server, "put", "{'entries':[{'key':'a','value':'1','ttl':1e-30}]}"), 200);
    WAIT_UNTIL(stats_number(server, "size") == 0);
}

static void bodies_are_read_as_editors_and_tools_save_them(void **state UNUSED)
{
    static const char *const bodies[] = {
        "\xef\xbb\xbf{'entries':[{'key':'é/','value':'😀\\\\u0000'}]}",
        "\r\n{\r\n\t'entries' : [ {\r\n\t\t'value' : '😀\\\\u0000', 'key' : 'é/' } ]\r\n}\r\n\r\n",
        "{'Entries':[{'KEY':'\\u00E9\\/','Value':'\\ud83d\\ude00\\\\u0000','ETag':'x'}]}",
    };
    static const char *const headers[] = {"Content-Type: application/x-www-form-urlencoded",
                                          "Content-Type: text/plain", "Transfer-Encoding: chunked"};
    struct server *server = server_start();
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        assert_status(
            POST(server, "/batch/put", .body = quoted(bodies[i]), .headers = {headers[i]}), 200);
        assert_body(DELETE(server, "/keys/%C3%A9/?return=value"), "😀\\u0000");
    }
}

static void one_bad_entry_is_named_and_nothing_is_stored(void **state UNUSED)
{
    const char *const entries[] = {
        "7",
        "{'key':'a'}",
        "{'value':'1'}",
        "{'key':'','value':'1'}",
        "{'key':7,'value':'1'}",
        "{'key':'a\\nb','value':'1'}",
        text("{'key':'%s','value':'1'}", text_repeat("k", 1025)),
        "{'key':'a','value':7}",
        "{'key':'a','value':{}}",
        "{'key':'a','value':null}",
        "{'key':'a','value':'1','tll':5}",
        "{'key':'a','value':'1','value':'2'}",
        "{'key':'a','KEY':'b','value':'1'}",
        "{'key':'a','value':'1','ttl':-1}",
        "{'key':'a','value':'1','ttl':1e999}",
        "{'key':'a','value':'1','ttl':''}",
        "{'key':'a','value':'1','idle':true}",
        "{'key':'a','value':'!!!!','encoding':'base64'}",
        "{'key':'a','value':'31','encoding':'hex'}",
        "{'key':'a','value':'1','content_type':'a\\r\\nX-Evil: 1'}",
    };
    struct server *server = server_start();
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        const struct reply *reply = batch(
            server, "put",
            text("{'entries':[%s%s]}", text_repeat("{'key':'good','value':'1'},", 37), entries[i]));
        CHECK(reply->status == 400, "%.60s gave %d", entries[i], reply->status);
        assert_contains(json_string(reply_json(reply), "detail"), "37");
    }
    assert_int_equal(stats_number(server, "puts"), 0);
}

static void text_that_a_lax_parser_would_bend_is_refused(void **state UNUSED)
{
    static const char *const strings[] = {"a\\u0000b", "a\\uZZZZb", "a\\u00", "a\\xb",
                                          "a\\ud800",  "a\\udc00b", "a\xff",  "a\xc0\x80"};
    struct server *server = server_start();
    keys_store(server, "/keys/a", "old");
    for (size_t i = 0; i < COUNT_OF(strings); i++) {
        assert_status(
            batch(server, "put", text("{'entries':[{'key':'%s','value':'new'}]}", strings[i])),
            400);
        assert_status(
            batch(server, "put", text("{'entries':[{'key':'a','value':'%s'}]}", strings[i])), 400);
        assert_status(batch(server, "get", text("{'keys':['%s']}", strings[i])), 400);
        assert_status(batch(server, "delete", text("{'keys':['a','%s']}", strings[i])), 400);
    }
    static const char nul_inside[] = "{\"keys\":[\"a\0b\"]}";
    static const char nul_after[] = "{\"keys\":[\"a\"]}\0junk";
    assert_problem(POST(server, "/batch/delete", .body = nul_inside, .size = sizeof nul_inside - 1),
                   400, "bad_json");
    assert_problem(POST(server, "/batch/delete", .body = nul_after, .size = sizeof nul_after - 1),
                   400, "bad_json");
    assert_body(GET(server, "/keys/a"), "old");
    assert_int_equal(stats_number(server, "size"), 1);
}

static void bodies_of_the_wrong_shape_are_refused(void **state UNUSED)
{
    const char *const not_json[] = {"{'keys':['a']} junk",
                                    "{'keys':['a']}{'keys':[]}",
                                    "{'keys':['a',]}",
                                    "{'keys':['a'",
                                    "keys=a",
                                    text_repeat("[", 5000)};
    static const char *const not_a_batch[] = {"['a']",
                                              "null",
                                              "{}",
                                              "{'keys':'a'}",
                                              "{'keys':{'0':'a'}}",
                                              "{'keys':['a',1]}",
                                              "{'keys':['a'],'keys':[]}",
                                              "{'keys':['a'],'force':true}"};
    struct server *server = server_start();
    keys_store(server, "/keys/a", "old");
    for (size_t i = 0; i < COUNT_OF(not_json); i++)
        assert_problem(batch(server, "delete", not_json[i]), 400, "bad_json");
    for (size_t i = 0; i < COUNT_OF(not_a_batch); i++)
        assert_problem(batch(server, "delete", not_a_batch[i]), 400, "bad_batch");
    assert_status(POST(server, "/batch/delete"), 400);
    assert_body(GET(server, "/keys/a"), "old");
}

static void a_batch_holds_ten_thousand_keys_and_no_more(void **state UNUSED)
{
    struct server *server = server_start("--max-value", "1k");
    keys_fill(server, "", 10000, "1", "0");
    const char *keys = text_repeat("'9999',", 9999);
    assert_json(reply_json(batch(server, "get", text("{'keys':[%s'0']}", keys))),
                "entries.9999.key", "\"0\"");
    assert_problem(batch(server, "get", text("{'keys':[%s'0','1']}", keys)), 413,
                   "batch_too_large");
    assert_problem(batch(server, "delete", text("{'keys':[%s'0','1']}", keys)), 413,
                   "batch_too_large");
    assert_problem(
        batch(server, "put",
              text("{'entries':[%snull]}", text_repeat("{'key':'a','value':''},", 10001))),
        413, "batch_too_large");
    assert_problem(batch(server, "put",
                         text("{'entries':[{'key':'a','value':''},{'key':'b','value':'%s'}]}",
                              text_repeat("v", 1025))),
                   413, "value_too_large");
    assert_int_equal(stats_number(server, "size"), 10000);
}

static void the_fullest_batch_that_get_can_return_is_accepted_by_put(void **state UNUSED)
{
    const char *entry = "{'key':'a','value':'AP8=','encoding':'base64','content_type':'a/"
                        "b','content_encoding':'br','etag':'x','ttl':60,'idle':60},";
    struct server *server = server_start();
    const char *entries = text_repeat(entry, 10000);
    assert_json(reply_json(batch(server, "put",
                                 text("{'entries':[%.*s]}", (int)strlen(entries) - 1, entries))),
                "stored", "10000");
    const char *large = text_repeat("v", (16 << 20) - 100);
    assert_status(batch(server, "put", text("{'entries':[{'key':'a','value':'%s'}]}", large)), 200);
    assert_body(GET(server, "/keys/a"), large);
}

static void bodies_and_replies_that_would_balloon_are_refused_in_little_memory(void **state UNUSED)
{
    enum {
        LIMIT = 16 << 20
    };
    struct server *server = server_start();
    keys_store(server, "/keys/large", text_repeat("v", 1 << 20));
    long before_kib = server_status(server, "VmHWM");
    const char *ones = text("[%s1]", text_repeat("1,", LIMIT / 2 - 2));
    assert_in_range(POST(server, "/batch/put", .body = ones)->status, 400, 413);
    assert_problem(
        batch(server, "get", text("{'keys':[%s'large']}", text_repeat("'large',", 9999))), 413,
        "batch_too_large");
    assert_problem(POST(server, "/batch/put", .body = text("%s    ", ones)), 413,
                   "batch_too_large");
    // Unbounded, the first takes 650 MiB and the second 10 GiB. Sanitizers need the slack.
    assert_in_range(server_status(server, "VmHWM") - before_kib, 0, 300 * 1024);
    WAIT_UNTIL(stats_number(server, "overload.bytes") == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(entries_come_back_in_the_order_asked),
        TEST(what_get_returns_restores_every_byte),
        TEST(a_quote_is_escaped_wherever_it_lies_in_a_value),
        TEST(expiry_is_a_number_of_seconds_or_a_duration),
        TEST(bodies_are_read_as_editors_and_tools_save_them),
        TEST(one_bad_entry_is_named_and_nothing_is_stored),
        TEST(text_that_a_lax_parser_would_bend_is_refused),
        TEST(bodies_of_the_wrong_shape_are_refused),
        TEST(a_batch_holds_ten_thousand_keys_and_no_more),
        TEST(the_fullest_batch_that_get_can_return_is_accepted_by_put),
        TEST(bodies_and_replies_that_would_balloon_are_refused_in_little_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
