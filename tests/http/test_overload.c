// The overload budget. With this --max-memory, both it and the largest value are 4 MiB.
#include "tests/support/slow.h"
#include "tests/support/support.h"

#include <string.h>
#include <unistd.h>

#define SMALL_CACHE "--max-memory", "16m"
#define BUDGET (4 * MIB)

static size_t budget_used(const struct server *server)
{
    return (size_t)stats_number(server, "overload.bytes");
}

static int fill_budget(const struct server *server)
{
    int holder = slow_upload(server, "/keys/holder", BUDGET);
    WAIT_UNTIL(budget_used(server) == BUDGET);
    return holder;
}

static void store_large(const struct server *server, const char *path, size_t size)
{
    const char *value = text_repeat("v", size);
    WAIT_UNTIL(PUT(server, path, .body = value)->status == 201);
}

static void a_stalled_upload_makes_way_and_changes_nothing(void **state UNUSED)
{
    struct server *server = server_start(SMALL_CACHE);
    keys_store(server, "/keys/holder", "old");
    int holder = fill_budget(server);
    store_large(server, "/keys/a", MIB);
    assert_true(raw_closed(holder));
    close(holder);
    assert_body(GET(server, "/keys/holder"), "old");
    assert_int_equal(stats_number(server, "overload.dropped"), 1);
    WAIT_UNTIL(budget_used(server) == 0);
}

static void a_stalled_download_makes_way_only_if_its_value_is_gone(void **state UNUSED)
{
    struct server *server = server_start(SMALL_CACHE);
    store_large(server, "/keys/gone", 3 * MIB);
    store_large(server, "/keys/live", 3 * MIB);
    int gone = slow_download(server, "/keys/gone"), live = slow_download(server, "/keys/live");
    assert_int_equal(budget_used(server), 0);
    assert_status(DELETE(server, "/keys/gone"), 204);
    assert_in_range(budget_used(server), 3 * MIB, BUDGET);

    store_large(server, "/keys/a", 3 * MIB);
    WAIT_UNTIL(slow_is_dropped(gone));
    assert_false(slow_is_dropped(live));
    assert_int_equal(stats_number(server, "overload.dropped"), 1);
    WAIT_UNTIL(budget_used(server) == 0);
    close(gone);
    close(live);
}

static void behind_a_healthy_upload_large_requests_get_503_and_small_ones_go_on(void **state UNUSED)
{
    struct server *server = server_start(SMALL_CACHE);
    const char *small = text_repeat("s", 30 * KIB);
    int holder = fill_budget(server);
    size_t fed = slow_feed(holder, 64 * KIB);
    int waiters[] = {
        slow_upload(server, "/keys/a", MIB),
        slow_upload(server, "/keys/a", SLOW_CHUNKED),
        raw_open(server, "POST /batch/put HTTP/1.1\r\nHost: localhost\r\n"
                         "Content-Length: 1000000\r\n\r\n"),
    };
    raw_send(waiters[1], text("%zx\r\n%s\r\n0\r\n\r\n", 60 * KIB, text_repeat("x", 60 * KIB)));
    for (size_t i = 0; i < COUNT_OF(waiters); i++) {
        while (!raw_readable(waiters[i], 100) && fed < BUDGET / 2) {
            fed += slow_feed(holder, 16 * KIB);
            keys_store(server, "/keys/small", small);
            assert_body(GET(server, "/keys/small"), small);
        }
        assert_header(assert_problem(raw_reply(waiters[i]), 503, "overloaded"), "Retry-After", "1");
    }
    slow_close_all(waiters, COUNT_OF(waiters));
    assert_true(raw_send(holder, text_repeat("x", BUDGET - fed)));
    assert_status(raw_reply(holder), 201);
    close(holder);
    assert_false(keys_exist(server, "/keys/a"));
    assert_int_equal(stats_number(server, "overload.refused"), COUNT_OF(waiters));
    assert_int_equal(stats_number(server, "overload.dropped"), 0);
    WAIT_UNTIL(budget_used(server) == 0);
}

static void uploads_that_waited_for_room_lose_no_byte(void **state UNUSED)
{
    struct server *server = server_start(SMALL_CACHE);
    const char *piece = text_repeat("0123456", 100), *value = text_repeat(piece, 80);
    const char *chunks = text_repeat(text("%zx\r\n%s\r\n", strlen(piece), piece), 80);
    int holder = fill_budget(server);
    slow_feed(holder, 64 * KIB);
    int sized = raw_open(server, text("%s%s", slow_put_head("/keys/sized", strlen(value)), value));
    int chunked = raw_open(
        server, text("%s%s0\r\n\r\n", slow_put_head("/keys/chunked", SLOW_CHUNKED), chunks));
    assert_false(raw_readable(sized, 150) || raw_readable(chunked, 0));
    close(holder);
    assert_status(raw_reply(sized), 201);
    assert_status(raw_reply(chunked), 201);
    close(sized);
    close(chunked);
    assert_body(GET(server, "/keys/sized"), value);
    assert_body(GET(server, "/keys/chunked"), value);
    WAIT_UNTIL(budget_used(server) == 0);
}

struct crowd {
    int sockets[3];
    const char *rest;
};

static void send_the_rest(int index, void *shared)
{
    const struct crowd *crowd = shared;
    raw_send(crowd->sockets[index], crowd->rest);
}

// Each holds so much of the budget that none could finish within it.
static void chunked_uploads_do_not_starve_each_other(void **state UNUSED)
{
    struct server *server = server_start(SMALL_CACHE);
    struct crowd crowd = {.rest = text("%s\r\n0\r\n\r\n", text_repeat("x", 3 * MIB))};
    for (size_t i = 0; i < COUNT_OF(crowd.sockets); i++) {
        crowd.sockets[i] = slow_upload(server, text("/keys/%zu", i), SLOW_CHUNKED);
        raw_send(crowd.sockets[i],
                 text("%zx\r\n%s", 3 * MIB + 800 * KIB, text_repeat("x", 800 * KIB)));
    }
    WAIT_UNTIL(budget_used(server) >= COUNT_OF(crowd.sockets) * 800 * KIB);
    threads_race(COUNT_OF(crowd.sockets), send_the_rest, &crowd);
    for (size_t i = 0; i < COUNT_OF(crowd.sockets); i++)
        assert_status(raw_reply(crowd.sockets[i]), 201);
    slow_close_all(crowd.sockets, COUNT_OF(crowd.sockets));
    WAIT_UNTIL(budget_used(server) == 0);
}

static void removed_values_give_way_as_fast_as_new_ones_take_their_room(void **state UNUSED)
{
    struct server *server = server_start(SMALL_CACHE, "--threads", "1");
    int readers[4];
    for (size_t i = 0; i < COUNT_OF(readers); i++)
        store_large(server, text("/keys/%zu", i), 3 * MIB);
    for (size_t i = 0; i < COUNT_OF(readers); i++)
        readers[i] = slow_download(server, text("/keys/%zu", i));
    assert_status(DELETE(server, "/keys?all=true"), 200);
    const char *small = text_repeat("s", 30 * KIB);
    for (int i = 0; i < 550; i++) {
        keys_store(server, text("/keys/small%d", i), small);
        const cJSON *stats = reply_json(GET(server, "/stats"));
        assert_in_range(json_number(stats, "bytes") + json_number(stats, "overload.bytes"), 0,
                        16 * MIB + BUDGET + 2 * MIB);
    }
    slow_close_all(readers, COUNT_OF(readers));
    WAIT_UNTIL(budget_used(server) == 0);
}

static void stalled_small_uploads_evict_nothing(void **state UNUSED)
{
    struct server *server = server_start(SMALL_CACHE);
    const char *value = text_repeat("v", 1000);
    keys_fill(server, "k", 12000, value, "0");
    int uploads[900];
    for (size_t i = 0; i < COUNT_OF(uploads); i++) {
        uploads[i] = slow_upload(server, "/keys/stalled", 30000);
        slow_feed(uploads[i], 29000);
    }
    for (int i = 0; i < 3; i++)
        keys_fill(server, "k", 1000, value, "0");
    assert_int_equal(stats_number(server, "evictions.capacity"), 0);
    slow_close_all(uploads, COUNT_OF(uploads));
}

static void stalled_small_uploads_count_and_are_shed_to_fit(void **state UNUSED)
{
    struct server *server = server_start(SMALL_CACHE);
    int uploads[900];
    uploads[0] = slow_upload(server, "/keys/stalled", 10);
    WAIT_UNTIL(budget_used(server) == 10);
    const char *small = text_repeat("s", 30000);
    for (size_t i = 1; i < COUNT_OF(uploads); i++) {
        uploads[i] = slow_upload(server, "/keys/stalled", 30000);
        slow_feed(uploads[i], 29000);
    }
    keys_store(server, "/keys/healthy", small);
    WAIT_UNTIL(slow_count_dropped(uploads, COUNT_OF(uploads)) >= 900 - (int)(BUDGET / 30000) - 1);
    WAIT_UNTIL(budget_used(server) <= BUDGET);
    assert_in_range(budget_used(server), BUDGET / 2, BUDGET);
    assert_false(keys_exist(server, "/keys/stalled"));
    slow_close_all(uploads, COUNT_OF(uploads));
    WAIT_UNTIL(budget_used(server) == 0);
}

static void unread_replies_count_and_are_freed(void **state UNUSED)
{
    struct server *server = server_start(SMALL_CACHE);
    keys_fill(server, text_repeat("k", 900), 1500, "1", "1h");
    int reader = slow_download(server, "/keys?limit=10000");
    assert_in_range(budget_used(server), 900 * 1500, BUDGET);
    close(reader);
    WAIT_UNTIL(budget_used(server) == 0);
}

static void leases_cannot_fill_the_budget(void **state UNUSED)
{
    struct server *server = server_start(SMALL_CACHE);
    const char *prefix = text_repeat("k", 1000);
    const struct reply *reply;
    size_t count = 0;
    while ((reply = POST(server, text("/keys/%s%zu?lease=1h", prefix, count)))->status == 404)
        assert_in_range(++count, 1, BUDGET / 1000);
    assert_header(assert_problem(reply, 503, "overloaded"), "Retry-After", "1");
    assert_status(PUT(server, "/keys/largest", .body = text_repeat("v", BUDGET)), 201);
    assert_status(DELETE(server, "/keys?all=true"), 200);
    WAIT_UNTIL(budget_used(server) == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_stalled_upload_makes_way_and_changes_nothing),
        TEST(a_stalled_download_makes_way_only_if_its_value_is_gone),
        TEST(behind_a_healthy_upload_large_requests_get_503_and_small_ones_go_on),
        TEST(uploads_that_waited_for_room_lose_no_byte),
        TEST(chunked_uploads_do_not_starve_each_other),
        TEST(removed_values_give_way_as_fast_as_new_ones_take_their_room),
        TEST(stalled_small_uploads_evict_nothing),
        TEST(stalled_small_uploads_count_and_are_shed_to_fit),
        TEST(unread_replies_count_and_are_freed),
        TEST(leases_cannot_fill_the_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
