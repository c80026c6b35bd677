// $SOAK_SECONDS of mixed load: no wrong value, counters that add up, and RSS that comes back down.
// --ignore-memory is for a sanitized server, whose RSS is mostly the sanitizer's.
#include "tests/soak/mixed.h"
#include "tests/soak/figure.h"
#include "tests/support/slow.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define MAX_MEMORY_MIB 256
#define KEY_CLIENTS 4
#define CYCLES 6
#define SETTLE_MS 5000

static bool judges_memory;
// Not on a stack, since the listener outlives a test that fails.
static struct mixed mixed;
static double peak_mib[CYCLES];

static double resident_mib(void)
{
    return (double)server_status(mixed.server, "VmRSS") / KIB;
}

static void *listen_for_events(void *unused)
{
    mixed_listen(&mixed);
    scratch_clear();
    return unused;
}

static void watch_memory(void)
{
    for (double now; (now = now_ms()) < mixed.ends_at && !mixed.failed; sleep_ms(20)) {
        double *peak = &peak_mib[(size_t)((now - mixed.started_at) / mixed.cycle_ms) % CYCLES];
        const cJSON *rss = json_at(reply_json(GET(mixed.server, "/stats")), "rss_bytes");
        *peak = MAX(*peak, rss ? figure_mib(rss->valuedouble) : 0);
        scratch_clear();
    }
}

static void play(int role, void *unused UNUSED)
{
    if (role < KEY_CLIENTS)
        mixed_use_keys(&mixed, role);
    else if (role == KEY_CLIENTS)
        mixed_expire_masses(&mixed);
    else if (role == KEY_CLIENTS + 1)
        mixed_hang_up(&mixed);
    else
        watch_memory();
}

static void judge_counters(void)
{
    const cJSON *stats = reply_json(GET(mixed.server, "/stats"));
    double evictions = json_number(stats, "evictions.total");
    figure_note("requests", json_number(stats, "requests"));
    figure_at_least("connections dropped half way", (double)mixed.hang_ups, 1);
    figure_exactly("wrong values", (double)mixed.wrong, 0);
    figure_exactly("failed requests", (double)mixed.failed, 0);
    figure_exactly("hits", json_number(stats, "hits"), (double)mixed.hits);
    figure_exactly("misses", json_number(stats, "misses"), (double)mixed.misses);
    figure_exactly("puts", json_number(stats, "puts"), (double)mixed.puts);
    figure_exactly("deletes", json_number(stats, "deletes"), (double)mixed.deletes);
    figure_at_least("expired", json_number(stats, "evictions.ttl"), 1);
    figure_at_least("evicted", json_number(stats, "evictions.capacity"), judges_memory);
    figure_exactly("deleted + expired + evicted, against created",
                   json_number(stats, "deletes") + evictions, (double)mixed.created);
    figure_note("gaps told to the subscriber", (double)mixed.gaps);
    (mixed.gaps ? figure_at_most : figure_exactly)("events", (double)mixed.events, evictions);
    figure_exactly("connections left, with this one", json_number(stats, "connections"), 1);
    figure_exactly("subscribers left", json_number(stats, "events.subscribers"), 0);
    figure_exactly("overload budget in use, bytes", json_number(stats, "overload.bytes"), 0);
}

static void judge_memory(void)
{
    double halves[2] = {0};
    for (size_t i = 0; i < CYCLES; i++) {
        figure_note(text("peak RSS in cycle %zu, MiB", i + 1), peak_mib[i]);
        halves[i * 2 / CYCLES] = MAX(halves[i * 2 / CYCLES], peak_mib[i]);
    }
    figure_at_most("peak RSS in the second half, MiB", halves[1], 1.05 * halves[0]);
    double peak = (double)server_status(mixed.server, "VmHWM") / KIB;
    // The event history, which is full here, comes on top of what --max-memory promises.
    figure_at_most("peak RSS, MiB", peak, 1.15 * MAX_MEMORY_MIB + 16 + 16);
    figure_at_most("RSS once all has expired, MiB", resident_mib(), peak / 5);
}

static void mixed_load(void **state UNUSED)
{
    double length_ms = 1000 * strtod(getenv("SOAK_SECONDS") ?: "600", NULL);
    CHECK(length_ms >= 1000, "SOAK_SECONDS must be a number of seconds");
    mixed.server = server_start("--max-memory", text("%dm", MAX_MEMORY_MIB));
    pthread_t listener;
    assert_int_equal(pthread_create(&listener, NULL, listen_for_events, NULL), 0);
    WAIT_UNTIL(stats_number(mixed.server, "events.subscribers") == 1);

    mixed.started_at = now_ms();
    mixed.ends_at = mixed.started_at + length_ms;
    mixed.cycle_ms = length_ms / CYCLES;
    figure_note("seconds of load", length_ms / 1000);
    threads_race(KEY_CLIENTS + 3, play, NULL);

    sleep_ms(MIXED_LONGEST_TTL_MS);
    WAIT_UNTIL(stats_number(mixed.server, "size") == 0);
    mixed_end_listening(&mixed);
    pthread_join(listener, NULL);
    sleep_ms(SETTLE_MS);
    judge_counters();
    if (judges_memory)
        judge_memory();
}

int main(int argc, char **argv)
{
    judges_memory = argc < 2 || strcmp(argv[1], "--ignore-memory") != 0;
    const struct CMUnitTest tests[] = {TEST(mixed_load)};
    return cmocka_run_group_tests(tests, NULL, NULL) + figure_misses() > 0;
}
