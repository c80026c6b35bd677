// Streams on which nothing happens. This waits for a real heartbeat, so it has a program of its
// own, named to start first and sleep while the others work.
#include "tests/support/support.h"

#include <unistd.h>

enum {
    SUBSCRIBERS = 1000
};

static void idle_streams_get_heartbeats_cost_nothing_and_are_freed(void **state UNUSED)
{
    struct server *server = server_start("--timeout", "2", "--event-buffer", "256k");
    struct stream *quiet = stream_open(server, "/events?prefix=rare");
    const char *start = assert_event(quiet, "ready")->id;
    int sockets[SUBSCRIBERS];
    for (int i = 0; i < SUBSCRIBERS; i++)
        sockets[i] = raw_open(server, raw_request("GET /events?prefix=rare"));
    WAIT_UNTIL(stats_number(server, "events.subscribers") == SUBSCRIBERS + 1);

    double cpu_before = server_cpu_ms(server);
    double idle_since = now_ms();
    sleep_ms(3000);
    // A loop that spins would take all of a core.
    assert_true(server_cpu_ms(server) - cpu_before < (now_ms() - idle_since) / 10);
    assert_int_equal(stats_number(server, "events.subscribers"), SUBSCRIBERS + 1);
    for (int i = 0; i < SUBSCRIBERS; i++)
        close(sockets[i]);
    WAIT_UNTIL(stats_number(server, "events.subscribers") == 1);
    WAIT_UNTIL(stats_number(server, "connections") == 2);

    // Events that no filter wants are not kept, so the first id is no use with a wider one.
    for (int i = 0; i < 100; i++) {
        keys_fill(server, text_repeat("k", 100), 50, "1", "1ms");
        WAIT_UNTIL(stats_number(server, "size") == 0);
    }
    struct stream *stale = stream_open(server, text("/events?after=%s", start));
    assert_event(stale, "ready");
    assert_event(stale, "gap");

    const struct message *heartbeat = stream_next(quiet);
    assert_non_null(heartbeat);
    assert_string_equal(heartbeat->event, "heartbeat");
    assert_string_equal(heartbeat->data, "{}");
    struct stream *resumed =
        stream_open(server, text("/events?prefix=rare&after=%s", heartbeat->id));
    assert_string_equal(assert_event(resumed, "ready")->id, heartbeat->id);
    keys_store(server, "/keys/rare?ttl=1ms", "1");
    assert_event(resumed, "expired");
    assert_event(quiet, "expired");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(idle_streams_get_heartbeats_cost_nothing_and_are_freed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
