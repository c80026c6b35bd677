// It serves 10,000 connections, and answers /healthz when idle and dripping clients hold them all.
#include "tests/soak/figure.h"
#include "tests/support/slow.h"
#include "tests/support/support.h"

#include <string.h>
#include <sys/resource.h>

#define CONNECTIONS 10000
#define DRIP_SECONDS 10
#define PROBES_PER_SECOND 20

static int sockets[CONNECTIONS];

// Every connection has a request in flight before any reply is read.
static void serve_all(const struct server *server)
{
    for (int i = 0; i < CONNECTIONS; i++)
        sockets[i] = raw_open(server, text("%s%05d", slow_put_head(text("/keys/%d", i), 5), i));
    int right = 0;
    for (int i = 0; i < CONNECTIONS; i++)
        assert_status(raw_reply(sockets[i]), 201);
    for (int i = 0; i < CONNECTIONS; i++)
        raw_send(sockets[i], raw_request(text("GET /keys/%d", CONNECTIONS - 1 - i)));
    for (int i = 0; i < CONNECTIONS; i++)
        right += strcmp(raw_reply(sockets[i])->body, text("%05d", CONNECTIONS - 1 - i)) == 0;
    figure_exactly("connections that wrote and read rightly", right, CONNECTIONS);

    raw_send(sockets[0], raw_request("GET /stats"));
    const cJSON *stats = reply_json(raw_reply(sockets[0]));
    figure_exactly("connections open", json_number(stats, "connections"), CONNECTIONS);
    figure_exactly("default --max-connections", json_number(stats, "max_connections"), CONNECTIONS);
    figure_note("RSS, MiB", figure_mib(json_number(stats, "rss_bytes")));
}

// A third stay idle, a third drip a head, and a third drip a body.
static void begin_dripping(int index)
{
    if (index % 3)
        raw_send(sockets[index], index % 3 == 1 ? "GET /stats HTTP/1.1\r\nX-Slow: "
                                                : slow_put_head("/keys/slow", 10000));
}

// Each probe is a new connection and stays open, so the limit is full for the next one too.
static void probe_while_dripping(const struct server *server)
{
    int probes[DRIP_SECONDS * PROBES_PER_SECOND];
    double slowest = 0, total = 0;
    for (int i = 0; i < CONNECTIONS; i++)
        begin_dripping(i);
    for (size_t probe = 0; probe < COUNT_OF(probes); probe++) {
        double next_at = now_ms() + 1000.0 / PROBES_PER_SECOND;
        for (size_t i = probe % PROBES_PER_SECOND; i < CONNECTIONS; i += PROBES_PER_SECOND)
            if (i % 3)
                raw_send(sockets[i], "x");
        double asked = now_ms();
        probes[probe] = raw_open(server, raw_request("GET /healthz"));
        assert_status(raw_reply(probes[probe]), 200);
        double took = now_ms() - asked;
        slowest = MAX(slowest, took);
        total += took;
        sleep_ms((int)MAX(next_at - now_ms(), 0));
    }
    size_t count = COUNT_OF(probes);
    figure_note("/healthz at the limit, mean ms", total / (double)count);
    figure_at_most("/healthz at the limit, slowest ms", slowest, 1000);
    figure_exactly("connections that made way",
                   slow_count_dropped(sockets, CONNECTIONS) + slow_count_dropped(probes, count),
                   (double)count);
    slow_close_all(probes, count);
}

static void it_serves_10000_connections(void **state UNUSED)
{
    struct rlimit descriptors;
    getrlimit(RLIMIT_NOFILE, &descriptors);
    CHECK(descriptors.rlim_max >= CONNECTIONS + 1000, "this needs ulimit -Hn of %d or more",
          CONNECTIONS + 1000);
    struct server *server = server_launch(WORDS(), NULL);
    serve_all(server);
    probe_while_dripping(server);

    double asked = now_ms();
    server_stop(server);
    figure_at_most("stop with them all still there, ms", now_ms() - asked, 5000);
    slow_close_all(sockets, CONNECTIONS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(it_serves_10000_connections)};
    return cmocka_run_group_tests(tests, NULL, NULL) + figure_misses() > 0;
}
