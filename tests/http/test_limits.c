// --timeout, --max-connections, and running out of descriptors.
#include "tests/support/slow.h"
#include "tests/support/support.h"

#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define UNFINISHED_HEAD "GET /stats HTTP/1.1\r\nX-Slow: "

static void assert_serves(int socket)
{
    raw_send(socket, raw_request("GET /healthz"));
    assert_status(raw_reply(socket), 200);
}

static int open_served(const struct server *server)
{
    int socket = raw_connect(server);
    assert_serves(socket);
    return socket;
}

static void the_timeout_ends_what_drips_and_spares_what_moves_or_waits(void **state UNUSED)
{
    struct server *server = server_start("--timeout", "1s");
    keys_store(server, "/keys/large", text_repeat("v", 2 * MIB));
    assert_status(POST(server, "/keys/leased?lease=1h"), 404);
    struct stream *stream = stream_open(server, "/events?cause=deleted");
    int waiter = raw_open(server, raw_request("POST /keys/leased?lease=1h"));
    int steady = slow_upload(server, "/keys/steady", 16 * MIB);
    double started = now_ms();
    int slow[] = {
        raw_open(server, UNFINISHED_HEAD),
        slow_upload(server, "/keys/a", 100000),
        slow_upload(server, "/keys/a?refused", 100000),
        raw_connect(server),
        open_served(server),
        slow_download(server, "/keys/large"),
    };
    size_t fed = 0;
    for (int dropped = 0; dropped < (int)COUNT_OF(slow); sleep_ms(20)) {
        for (size_t i = 0; i < 3; i++)
            slow_feed(slow[i], 1);
        fed += slow_feed(steady, 8 * KIB);
        dropped = slow_count_dropped(slow, COUNT_OF(slow));
        assert_in_range(now_ms() - started, dropped ? 900 : 0, PATIENCE_MS);
    }
    slow_close_all(slow, COUNT_OF(slow));

    assert_true(raw_send(steady, text_repeat("x", 16 * MIB - fed)));
    assert_status(raw_reply(steady), 201);
    keys_store(server, "/keys/leased", "loaded");
    assert_body(raw_reply(waiter), "loaded");
    assert_false(keys_exist(server, "/keys/a"));
    assert_status(DELETE(server, "/keys/large"), 204);
    assert_event(stream, "ready");
    assert_event(stream, "deleted");
    close(steady);
    close(waiter);
    WAIT_UNTIL(stats_number(server, "overload.bytes") == 0);
}

// It has no connection yet, not even the harness's own.
static struct server *start_limited(const char *connections, const char *threads)
{
    return server_launch(WORDS("--max-connections", connections, "--threads", threads), NULL);
}

static void the_longest_idle_connection_makes_way(void **state UNUSED)
{
    struct server *server = start_limited("6", "3");
    int sockets[8];
    for (size_t i = 0; i < 6; i++) {
        sockets[i] = open_served(server);
        sleep_ms(20);
    }
    assert_serves(sockets[0]);
    assert_int_equal(slow_count_dropped(sockets, 6), 0);
    for (size_t i = 1; i <= 2; i++) {
        sleep_ms(50);
        sockets[5 + i] = open_served(server);
        WAIT_UNTIL(slow_count_dropped(sockets, 6) > 0 && slow_is_dropped(sockets[i]));
    }
    assert_int_equal(slow_count_dropped(sockets, COUNT_OF(sockets)), 2);
    slow_close_all(sockets, COUNT_OF(sockets));
}

static void a_burst_leaves_exactly_the_limit_open(void **state UNUSED)
{
    struct server *server = start_limited("5", "2");
    int sockets[100];
    server_pause(server);
    for (size_t i = 0; i < COUNT_OF(sockets); i++)
        sockets[i] = raw_connect(server);
    server_resume(server);
    WAIT_UNTIL(slow_count_dropped(sockets, COUNT_OF(sockets)) >= 95);
    assert_int_equal(stats_number(server, "connections"), 5);
    slow_close_all(sockets, COUNT_OF(sockets));
    WAIT_UNTIL(stats_number(server, "connections") == 1);
}

static void health_is_answered_whatever_fills_the_limit(void **state UNUSED)
{
    const char *const fillers[] = {
        UNFINISHED_HEAD,
        slow_put_head("/keys/a", 1000),
        slow_put_head("/nothing", MIB),
        raw_request("GET /events"),
        raw_request("POST /keys/a?lease=1h"),
    };
    for (size_t kind = 0; kind < COUNT_OF(fillers); kind++) {
        struct server *server = start_limited("8", "2");
        int sockets[24];
        for (size_t i = 0; i < COUNT_OF(sockets); i++) {
            sockets[i] = raw_open(server, fillers[kind]);
            sleep_ms(2);
        }
        assert_status(GET(server, "/healthz"), 200);
        WAIT_UNTIL(stats_number(server, "connections") <= 8);
        slow_close_all(sockets, COUNT_OF(sockets));
        WAIT_UNTIL(stats_number(server, "connections") == 1);
        server_stop(server);
    }
}

static void allow_100_descriptors(void)
{
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){20, 100});
}

static void the_connection_limit_stays_under_the_descriptor_limit(void **state UNUSED)
{
    struct server *server = server_ready(
        server_launch(WORDS("--max-connections", "1000", "--threads", "2"), allow_100_descriptors));
    assert_in_range(stats_number(server, "max_connections"), 21, 90);
    assert_contains(server_log(server), "warn the descriptor limit allows only");
    int sockets[150];
    for (size_t i = 0; i < COUNT_OF(sockets); i++)
        sockets[i] = open_served(server);
    assert_null(strstr(server_log(server), "cannot accept"));
    slow_close_all(sockets, COUNT_OF(sockets));
}

static void limit_descriptors(const struct server *server, rlim_t count)
{
    assert_return_code(
        prlimit(server->process.pid, RLIMIT_NOFILE, &(struct rlimit){count, 100}, NULL), 0);
}

static void without_descriptors_idle_connections_make_way(void **state UNUSED)
{
    struct server *server = server_start("--threads", "2");
    limit_descriptors(server, 30);
    int sockets[50];
    for (size_t i = 0; i < COUNT_OF(sockets); i++)
        sockets[i] = open_served(server);
    assert_true(slow_is_dropped(sockets[0]) && slow_is_dropped(sockets[1]));
    slow_close_all(sockets, COUNT_OF(sockets));
    const char *warning = strstr(server_log(server), "warn cannot accept");
    assert_non_null(warning);
    assert_in_range(strlen(warning), 0, 300); // not a line for each
    limit_descriptors(server, 100);
}

static void with_no_descriptor_to_gain_it_rests_and_then_recovers(void **state UNUSED)
{
    struct server *server = start_limited("10", "1");
    limit_descriptors(server, 3);
    int socket = raw_open(server, raw_request("GET /healthz"));
    double cpu_ms = server_cpu_ms(server);
    assert_false(raw_readable(socket, 400));
    assert_in_range(server_cpu_ms(server) - cpu_ms, 0, 50);
    limit_descriptors(server, 100);
    assert_status(raw_reply(socket), 200);
    close(socket);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_timeout_ends_what_drips_and_spares_what_moves_or_waits),
        TEST(the_longest_idle_connection_makes_way),
        TEST(a_burst_leaves_exactly_the_limit_open),
        TEST(health_is_answered_whatever_fills_the_limit),
        TEST(the_connection_limit_stays_under_the_descriptor_limit),
        TEST(without_descriptors_idle_connections_make_way),
        TEST(with_no_descriptor_to_gain_it_rests_and_then_recovers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
