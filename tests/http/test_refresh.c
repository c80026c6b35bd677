// Serving a stale value while one caller reloads it.
#include "tests/support/support.h"

#include <unistd.h>

#define STALE "/keys/a?lease=1h&refresh=0"

static const char *lease_on(const struct server *server, const char *path, const char *value)
{
    const char *lease = reply_header(assert_body(POST(server, path), value), "X-Lease");
    return lease ? text("X-Lease: %s", lease) : NULL;
}

static void of_500_readers_all_get_the_old_value_at_once_and_one_the_lease(void **state UNUSED)
{
    enum {
        READERS = 500
    };
    struct server *server = server_start();
    keys_store(server, "/keys/a", "old");
    int sockets[READERS], holders = 0;
    for (int i = 0; i < READERS; i++)
        sockets[i] = raw_connect(server);
    for (int i = 0; i < READERS; i++)
        raw_send(sockets[i], raw_request("POST " STALE));
    const char *lease = NULL;
    for (int i = 0; i < READERS; i++) {
        const char *granted = reply_header(assert_body(raw_reply(sockets[i]), "old"), "X-Lease");
        holders += granted != NULL;
        lease = granted ? text("X-Lease: %s", granted) : lease;
        close(sockets[i]);
    }
    assert_int_equal(holders, 1);
    assert_status(PUT(server, "/keys/a", .body = "new", .headers = {lease}), 204);
    assert_null(lease_on(server, "/keys/a?lease=1h&refresh=1h", "new"));
}

static void an_entry_is_stale_once_it_is_as_old_as_refresh(void **state UNUSED)
{
    struct server *server = server_start();
    double since = unix_ms();
    keys_store(server, "/keys/a?ttl=1h", "old");
    WAIT_UNTIL(lease_on(server, "/keys/a?lease=1h&refresh=80ms", "old"));
    assert_true(unix_ms() >= since + 80);
}

static void when_the_holder_vanishes_or_gives_up_a_later_caller_gets_it(void **state UNUSED)
{
    struct server *server = server_start();
    keys_store(server, "/keys/a", "old");
    double since = now_ms();
    const char *vanished = lease_on(server, "/keys/a?lease=80ms&refresh=0", "old"), *next;
    assert_non_null(vanished);
    WAIT_UNTIL((next = lease_on(server, STALE, "old")));
    assert_true(now_ms() >= since + 80);
    assert_problem(PUT(server, "/keys/a", .body = "late", .headers = {vanished}), 412,
                   "lease_lost");

    assert_status(DELETE(server, "/keys/a", .headers = {next}), 204);
    assert_non_null(lease_on(server, STALE, "old"));
}

static void a_delete_or_a_write_meanwhile_makes_the_put_a_412(void **state UNUSED)
{
    static const struct request changes[] = {{"DELETE", .path = "/keys/a"},
                                             {"DELETE", .path = "/keys?prefix=a"},
                                             {"PUT", .path = "/keys/a", .body = "newer"}};
    struct server *server = server_start();
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        keys_store(server, "/keys/a", "old");
        const char *lease = lease_on(server, STALE, "old");
        assert_in_range(http_send(server, &changes[i])->status, 200, 204);
        assert_problem(PUT(server, "/keys/a", .body = "reloaded", .headers = {lease}), 412,
                       "lease_lost");
        assert_int_equal(keys_exist(server, "/keys/a"), changes[i].body != NULL);
    }
    assert_body(GET(server, "/keys/a"), "newer");
}

static void a_reload_goes_on_if_the_entry_lapses_meanwhile(void **state UNUSED)
{
    struct server *server = server_start();
    const char *lease = NULL;
    for (int ttl_ms = 50; !lease; ttl_ms *= 2) { // on a busy machine it may lapse first
        keys_store(server, text("/keys/a?ttl=%dms", ttl_ms), "old");
        const struct reply *reply = POST(server, STALE);
        lease = reply->status == 200 ? text("X-Lease: %s", reply_header(reply, "X-Lease")) : NULL;
    }
    WAIT_UNTIL(!keys_exist(server, "/keys/a"));
    assert_problem(POST(server, STALE "&wait=0"), 503, "wait_timeout");
    assert_status(PUT(server, "/keys/a", .body = "new", .headers = {lease}), 201);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(of_500_readers_all_get_the_old_value_at_once_and_one_the_lease),
        TEST(an_entry_is_stale_once_it_is_as_old_as_refresh),
        TEST(when_the_holder_vanishes_or_gives_up_a_later_caller_gets_it),
        TEST(a_delete_or_a_write_meanwhile_makes_the_put_a_412),
        TEST(a_reload_goes_on_if_the_entry_lapses_meanwhile),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
