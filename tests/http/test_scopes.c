// A token with a prefix, beside another team's keys. test_access.c tries it on every route.
#include "tests/support/support.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/jobs.h"

#define ADMIN "{\"token\":\"admin\",\"allow\":\"admin\"}"
#define SHOP                                                                                       \
    "{\"name\":\"shop\",\"token\":\"shop\",\"allow\":\"write\",\"prefix\":\"shop/\","              \
    "\"queues\":[\"holds\"]}"
#define WORKER "{\"token\":\"worker\",\"allow\":\"write\",\"queues\":[\"mail\"]}"
#define VIEWER "{\"token\":\"viewer\",\"allow\":\"read\",\"prefix\":\"shop/\"}"

static const struct server *as(const struct server *server, const char *token)
{
    struct server *copy = memcpy(scratch_alloc(sizeof *copy), server, sizeof *copy);
    copy->token = token;
    return copy;
}

static struct server *start(void)
{
    struct server *server =
        server_start("--access-file", scratch_file("[" ADMIN "," SHOP "," WORKER "," VIEWER "]"));
    server->token = "admin";
    keys_store(server, "/keys/bank/1", "secret");
    keys_store(server, "/keys/shop", "secret");
    keys_store(server, "/keys/shop/1", "1");
    return server;
}

static const struct reply *assert_out_of_scope(const struct reply *reply)
{
    return assert_header(assert_problem(reply, 403, "out_of_scope"), "ETag", NULL);
}

static void a_token_learns_what_it_allows(void **state UNUSED)
{
    struct server *server = start();
    assert_body(
        GET(as(server, "shop"), "/access"),
        "{\"allow\":\"write\",\"name\":\"shop\",\"prefix\":\"shop/\",\"queues\":[\"holds\"]}"
        "\n");
    assert_body(GET(as(server, "viewer"), "/access"),
                "{\"allow\":\"read\",\"prefix\":\"shop/\",\"queues\":[]}\n");
    assert_body(GET(server, "/access"), "{\"allow\":\"admin\"}\n");
    assert_body(GET(server_start(), "/access"), "{\"allow\":\"admin\"}\n");
}

static void a_key_outside_is_refused_alike_whether_or_not_it_is_there(void **state UNUSED)
{
    static const struct request requests[] = {
        {"GET", .path = ""},
        {"GET", .path = "?peek=true", .headers = {"If-None-Match: *", "Range: bytes=99-"}},
        {"PUT", .path = "", .headers = {"If-None-Match: *"}},
        {"PUT", .path = "?ttl=keep"},
        {"PATCH", .path = "?ttl=1ms"},
        {"POST", .path = "?incr=1"},
        {"POST", .path = "?rate=1/1h&cost=0"},
        {"POST", .path = "?lease=1h"},
        {"DELETE", .path = "?return=value"},
        {"DELETE", .path = "", .headers = {"X-Lease: 0123456789abcdef"}},
    };
    static const char *const keys[] = {"bank/1", "shop", "SHOP/1", "/shop/1", "x/../shop/1"};
    struct server *server = start();
    const struct server *shop = as(server, "shop");
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        for (size_t key = 0; key < COUNT_OF(keys); key++) {
            struct request request = requests[i];
            request.path = text("/keys/%s%s", keys[key], request.path);
            assert_out_of_scope(http_send(shop, &request));
        }
        struct request request = requests[i];
        request.path = text("/keys/shop%%2F%zu%s", 100 + i, request.path);
        assert_int_not_equal(http_send(shop, &request)->status, 403);
    }
    const char *present = GET(shop, "/keys/bank/1")->body;
    assert_body(DELETE(server, "/keys/bank/1?return=value"), "secret");
    assert_string_equal(GET(shop, "/keys/bank/1")->body, present);
    assert_problem(PUT(as(server, "viewer"), "/keys/shop/1"), 403, "read_only");
}

static void one_key_outside_refuses_a_whole_batch(void **state UNUSED)
{
    struct server *server = start();
    const struct server *shop = as(server, "shop");
    const char *keys = "{\"keys\":[\"shop/1\",\"bank/1\"]}";
    assert_contains(assert_out_of_scope(POST(shop, "/batch/get", .body = keys))->body, "bank/1");
    assert_out_of_scope(POST(shop, "/batch/delete", .body = keys));
    static const char *const strays[] = {"\"key\":\"bank/2\"",
                                         "\"key\":\"shop/2\",\"ttl\":9,\"queue\":\"mail\""};
    for (size_t i = 0; i < COUNT_OF(strays); i++)
        assert_out_of_scope(POST(shop, "/batch/put",
                                 .body = text("{\"entries\":[{\"key\":\"shop/1\",\"value\":\"%s\"},"
                                              "{%s,\"value\":\"\"}]}",
                                              text_repeat("v", 100000), strays[i])));
    assert_int_equal(stats_number(server, "size"), 3);
    assert_json(reply_json(POST(shop, "/batch/get", .body = "{\"keys\":[\"shop/1\"]}")),
                "entries.0.value", "\"1\"");
}

static void a_wider_listing_or_delete_is_narrowed(void **state UNUSED)
{
    static const char *const wider[] = {"", "prefix=", "prefix=sh", "prefix=shop", "prefix=shop/"};
    struct server *server = start();
    const struct server *shop = as(server, "shop");
    keys_fill(server, "bank/", 3000, "secret", "0");
    keys_store(server, "/keys/bank/timer?ttl=1h&queue=mail", "secret");
    // A full page has a cursor only if this token has more to see.
    for (size_t i = 0; i < COUNT_OF(wider); i++)
        assert_body(GET(shop, text("/keys?limit=1&%s", wider[i])),
                    "{\"keys\":[{\"key\":\"shop/1\",\"size\":1}],\"cursor\":null}\n");
    const char *cursor = json_string(reply_json(GET(server, "/keys?limit=1")), "cursor");
    assert_null(
        strstr(assert_status(GET(shop, text("/keys?cursor=%s", cursor)), 200)->body, "bank"));
    assert_out_of_scope(GET(shop, "/keys?prefix=bank/"));
    assert_out_of_scope(DELETE(shop, "/keys?prefix=shopping"));
    assert_problem(DELETE(shop, "/keys"), 400, "bad_parameter");

    const char *lease = reply_header(POST(server, "/keys/bank/new?lease=1h"), "X-Lease");
    assert_body(DELETE(shop, "/keys?all=true"), "{\"deleted\":1}\n");
    assert_body(DELETE(shop, "/keys?prefix=s&timers=true"), "{\"deleted\":0}\n");
    assert_int_equal(stats_number(server, "size"), 3002);
    assert_status(PUT(server, "/keys/bank/new", .headers = {text("X-Lease: %s", lease)}), 201);
}

static void a_stream_is_narrowed_even_when_it_resumes_from_a_wider_one(void **state UNUSED)
{
    struct server *server = start();
    const struct server *viewer = as(server, "viewer");
    struct stream *all = stream_open(server, "/events?values=true");
    const char *start = assert_event(all, "ready")->id;
    struct stream *live = stream_subscribe(viewer, "values=true");
    static const char *const keys[] = {"bank/2", "shop/2"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        keys_store(server, text("/keys/%s?ttl=1ms", keys[i]), "1");
        assert_event(all, "expired");
    }
    assert_json(assert_event(live, "expired")->json, "key", "\"shop/2\"");
    struct stream *resumed = stream_subscribe(viewer, text("prefix=s&after=%s", start));
    assert_json(assert_event(resumed, "expired")->json, "key", "\"shop/2\"");
    assert_out_of_scope(GET(viewer, "/events?prefix=bank/"));
}

static size_t digits_in_common(const char *one, const char *other)
{
    size_t count = 0;
    for (size_t i = 0; one[i] && other[i]; i++)
        count += one[i] == other[i];
    return count;
}

// Ids that counted or dated the events of every key would differ in their last few digits.
static void event_ids_do_not_show_what_happened_between_them(void **state UNUSED)
{
    struct server *server = start();
    const struct server *viewer = as(server, "viewer");
    struct stream *stream = stream_open(viewer, "/events");
    const char *ids[4] = {assert_event(stream, "ready")->id,
                          assert_event(stream_open(viewer, "/events"), "ready")->id};
    keys_fill(server, "shop/", 2, "1", "1ms");
    ids[2] = assert_event(stream, "expired")->id;
    ids[3] = assert_event(stream, "expired")->id;
    for (size_t i = 1; i < COUNT_OF(ids); i++)
        CHECK(digits_in_common(ids[i - 1], ids[i]) < strlen(ids[i]) / 2, "%s followed %s", ids[i],
              ids[i - 1]);
}

static void only_listed_queues_and_their_dead_letters_can_be_named(void **state UNUSED)
{
    struct server *server = start();
    const struct server *shop = as(server, "shop"), *worker = as(server, "worker");
    jobs_make(worker, "mail", "bank/mail", 2);
    const char *receipts = jobs_receipts(jobs_claim_one(worker, "mail", ""));
    assert_out_of_scope(PUT(shop, "/keys/shop/2?ttl=1h&queue=mail"));
    assert_out_of_scope(PATCH(shop, "/keys/shop/1?ttl=1h&queue=holds2"));
    assert_out_of_scope(POST(shop, "/queues/mail/ack", .body = receipts));
    assert_out_of_scope(GET(as(server, "viewer"), "/queues/holds"));
    assert_out_of_scope(POST(worker, "/queues/holds/claim"));
    assert_json(reply_json(POST(shop, "/queues/holds/ack", .body = receipts)), "acked", "0");
    assert_body(GET(shop, "/queues"), "{\"queues\":[]}\n");

    jobs_make(shop, "holds", "shop/seat", 1);
    jobs_claim_one(shop, "holds", "lease=1ms");
    WAIT_UNTIL(jobs_count(shop, "holds", "ready") == 1);
    jobs_claim(shop, "holds", "max_attempts=1&wait=0");
    const cJSON *queues = json_at(reply_json(GET(shop, "/queues")), "queues");
    assert_json(queues, "0.name", "\"holds.dead\"");
    assert_json(queues, "1", NULL);
    assert_null(strstr(assert_status(GET(worker, "/metrics"), 200)->body, "holds"));
    jobs_acknowledge(shop, "holds.dead", jobs_claim_one(shop, "holds.dead", ""));
}

static void no_token_can_put_a_foreign_key_into_the_queue_of_a_prefix(void **state UNUSED)
{
    struct server *server = start();
    assert_out_of_scope(PUT(server, "/keys/bank/2?ttl=1ms&queue=holds"));
    assert_out_of_scope(PATCH(server, "/keys/bank/1?ttl=1ms&queue=holds.dead"));
    assert_out_of_scope(
        keys_fill_with(server, "bank/", 1, "\"value\":\"\",\"ttl\":1,\"queue\":\"holds\""));
    assert_status(PUT(server, "/keys/shop/2?ttl=1h&queue=holds"), 201);
}

static void jobs_from_before_a_queue_was_given_to_a_prefix_are_withheld(void **state UNUSED)
{
    const char *path = scratch_file("[" ADMIN "]");
    struct server *server = server_start("--access-file", path);
    const struct server *shop = as(server, "shop");
    server->token = "admin";
    jobs_make(server, "holds", "bank/", 2);
    const cJSON *claimed = jobs_claim_one(server, "holds", "");
    scratch_replace(path, "[" ADMIN "," SHOP "]");
    kill(server->process.pid, SIGHUP);
    WAIT_UNTIL(GET(shop, "/access")->status == 200);

    assert_null(strstr(assert_out_of_scope(POST(shop, "/queues/holds/claim"))->body, "bank"));
    assert_json(reply_json(POST(shop, "/queues/holds/ack", .body = jobs_receipts(claimed))),
                "acked", "0");
    assert_body(DELETE(shop, "/queues/holds"), "{\"deleted\":0}\n");
    jobs_acknowledge(server, "holds", claimed);
    assert_json(jobs_claim_one(server, "holds", ""), "attempt", "1");
    assert_json(jobs_claim(shop, "holds", "wait=0"), "", "[]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_token_learns_what_it_allows),
        TEST(a_key_outside_is_refused_alike_whether_or_not_it_is_there),
        TEST(one_key_outside_refuses_a_whole_batch),
        TEST(a_wider_listing_or_delete_is_narrowed),
        TEST(a_stream_is_narrowed_even_when_it_resumes_from_a_wider_one),
        TEST(event_ids_do_not_show_what_happened_between_them),
        TEST(only_listed_queues_and_their_dead_letters_can_be_named),
        TEST(no_token_can_put_a_foreign_key_into_the_queue_of_a_prefix),
        TEST(jobs_from_before_a_queue_was_given_to_a_prefix_are_withheld),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
