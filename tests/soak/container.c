// In a 128 MiB memory cgroup and with no options, neither writes nor stalled clients get it killed.
#include "tests/soak/cgroup.h"
#include "tests/soak/figure.h"
#include "tests/support/slow.h"
#include "tests/support/support.h"

#include <string.h>

#define LIMIT (128 * MIB)
#define LARGE 10000000
#define LARGE_KEYS 4
#define STALLED 200
// Long enough for each upload to be admitted and dropped, or refused.
#define STALL_MS 8000

static const char *large_path(int index)
{
    return text("/keys/large%d", index % LARGE_KEYS);
}

// A large write may be told to come back while stalled clients hold the budget.
static void store(const struct server *server, const char *path, const char *value)
{
    const struct reply *reply;
    WAIT_UNTIL((reply = PUT(server, path, .body = value))->status != 503);
    CHECK(reply->status / 100 == 2, "PUT %s gave %d: %s", path, reply->status, reply->body);
}

// Reads scatter the order of eviction, which fragments the heap.
static double write_values(const struct server *server, size_t size, size_t total)
{
    static int round;
    int per_request = size < KIB ? 1000 : 1;
    size_t written = 0;
    round++;
    for (long i = 0; written < total; i++, written += size * (size_t)per_request) {
        const char *value = text_repeat("v", size);
        if (per_request > 1)
            keys_fill(server, text("%d-%ld-", round, i), per_request, value, "0");
        else
            store(server, text("/keys/%d-%ld-0", round, i), value);
        for (long read = 1; read <= (per_request > 1 ? 20 : 1); read++)
            GET(server, text("/keys/%d-%ld-%ld", round, i - (i * 7919 + read) % MIN(i + 1, 300),
                             read * 47 % per_request));
        scratch_clear();
    }
    return (double)written;
}

static void open_uploads(const struct server *server, int *sockets, int count)
{
    for (int i = 0; i < count; i++) {
        sockets[i] = slow_upload(server, text("/keys/stalled%d", i), i % 2 ? SLOW_CHUNKED : LARGE);
        if (i % 2)
            raw_send(sockets[i], text("%x\r\n", LARGE));
    }
}

// Each sends all but the end of its body, as fast as the server takes it.
static void stall_uploads(const struct server *server, const int *sockets, int count)
{
    size_t sent[STALLED] = {0};
    double slowest = 0;
    for (double ends = now_ms() + STALL_MS; now_ms() < ends; sleep_ms(5)) {
        for (int i = 0; i < count; i++)
            sent[i] += slow_feed(sockets[i], LARGE - 1000 - sent[i]);
        double asked = now_ms();
        assert_status(GET(server, "/healthz"), 200);
        slowest = MAX(slowest, now_ms() - asked);
    }
    figure_at_most("  slowest /healthz, ms", slowest, 1000);
}

static void stall(const struct server *server, int uploads)
{
    for (int i = 0; i < LARGE_KEYS; i++)
        store(server, large_path(i), text_repeat("v", LARGE));
    double written = write_values(server, 20 * KIB, 4 * MIB);
    sleep_ms(500); // for the monitors to finish with those writes
    long long evicted = stats_number(server, "evictions.total");
    figure_note("stalled uploads", uploads);
    figure_note("stalled downloads", STALLED - uploads);
    figure_at_least("  cache in use, percent",
                    100.0 * (double)stats_number(server, "bytes") /
                        (double)stats_number(server, "max_memory"),
                    90);

    int sockets[STALLED];
    for (int i = uploads; i < STALLED; i++)
        sockets[i] = slow_download(server, large_path(i));
    open_uploads(server, sockets, uploads);
    stall_uploads(server, sockets, uploads);
    figure_exactly("  entries evicted", (double)(stats_number(server, "evictions.total") - evicted),
                   0);

    // These evict the values that the downloads hold on to.
    written += write_values(server, 30 * KIB, 100 * MIB);
    figure_note("  written around them, MiB", figure_mib(written));
    slow_close_all(sockets, STALLED);
    WAIT_UNTIL(stats_number(server, "overload.bytes") == 0);
}

static void it_lives_in_128_mib(void **state UNUSED)
{
    static const size_t sizes[] = {100, 500000, 4000, LARGE, 30000};
    cgroup_create(LIMIT);
    struct server *server = server_ready(server_launch(WORDS(), cgroup_enter));
    figure_at_most("default --max-memory, MiB",
                   figure_mib((double)stats_number(server, "max_memory")), figure_mib(0.6 * LIMIT));
    figure_at_least("default --max-connections", (double)stats_number(server, "max_connections"),
                    STALLED);
    double written = 0;
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        written += write_values(server, sizes[i], 200 * MIB);
    keys_fill(server, "largest-batch", 10000, text_repeat("v", 1600), "0");
    figure_at_least("written, MB", written / 1e6, 1000);
    figure_note("peak of the cgroup so far, MiB", figure_mib(cgroup_usage().peak_bytes));

    for (int uploads = 0; uploads <= STALLED; uploads += STALLED / 2)
        stall(server, uploads);
    figure_note("transfers dropped", (double)stats_number(server, "overload.dropped"));
    figure_note("requests refused", (double)stats_number(server, "overload.refused"));
    figure_note("peak RSS, MiB", (double)server_status(server, "VmHWM") / KIB);
    server_stop(server);
}

// Runs even when the server was killed, which is when the figures matter most.
static int report_and_remove(void **state)
{
    int status = support_teardown(state);
    struct cgroup_usage usage = cgroup_usage();
    cgroup_remove();
    figure_note("peak of the cgroup, MiB", figure_mib(usage.peak_bytes));
    figure_note("peak of socket buffers counted apart, MiB", figure_mib(usage.peak_socket_bytes));
    figure_at_most("both together, MiB", figure_mib(usage.peak_bytes + usage.peak_socket_bytes),
                   figure_mib(LIMIT));
    figure_exactly("processes killed for memory", usage.kills, 0);
    return status;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(it_lives_in_128_mib, report_and_remove),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    cgroup_remove();
    return failures + figure_misses() > 0;
}
