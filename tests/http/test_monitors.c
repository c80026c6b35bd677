// The two monitors, eviction order, and the counters in /stats.
#include "tests/support/support.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static const cJSON *command(const struct server *server, const char *monitor_and_action)
{
    return reply_json(assert_status(POST(server, text("/monitors/%s", monitor_and_action)), 200));
}

static void assert_range_exists(const struct server *server, int first, int end, bool exists)
{
    for (int i = first; i < end; i++)
        CHECK(keys_exist(server, text("/keys/%d", i)) == exists, "key %d is %s", i,
              exists ? "gone" : "still there");
}

static void a_fresh_cache_reports_its_settings_and_zeros(void **state UNUSED)
{
    struct server *server = server_start("--max-memory", "256m");
    const cJSON *stats = reply_json(GET(server, "/stats"));
    static const char *const zeros[] = {
        "size", "hits",    "misses",          "hit_ratio",
        "puts", "deletes", "evictions.total", "monitors.ttl.lag_ms.max"};
    for (size_t i = 0; i < COUNT_OF(zeros); i++)
        assert_json(stats, zeros[i], "0");
    assert_json(stats, "max_entries", "null");
    assert_json(stats, "max_memory", "268435456");
    assert_json(stats, "policy", "\"lru\"");
    assert_json(stats, "monitors.ttl.running", "true");
    assert_json(stats, "monitors.capacity.running", "true");
    assert_json(stats, "monitors.capacity.clear_factor", "0.01");
    assert_json(stats, "connections", "1");
    assert_string_equal(json_string(stats, "version"), LAPSE_VERSION);
    assert_true(json_number(stats, "rss_bytes") > 1e5);
    assert_true(json_number(stats, "uptime_seconds") < PATIENCE_MS / 1e3);
}

static void counters_follow_what_clients_do(void **state UNUSED)
{
    struct server *server = server_start();
    keys_store(server, "/keys/a", "1");
    keys_store(server, "/keys/a", "2");
    keys_store(server, "/keys/b", text_repeat("x", 100000));
    long long bytes = stats_number(server, "bytes");
    assert_status(GET(server, "/keys/a"), 200);
    assert_status(POST(server, "/batch/get", .body = "{\"keys\":[\"a\",\"a\",\"absent\"]}"), 200);
    assert_status(DELETE(server, "/keys/b"), 204);

    assert_status(DELETE(server, "/keys/absent"), 204);
    assert_status(PUT(server, "/keys/a", .body = "3", .headers = {"If-None-Match: *"}), 412);
    assert_status(GET(server, "/keys/a?peek=1"), 200);
    assert_status(GET(server, "/keys/absent?peek=1"), 404);
    assert_true(keys_exist(server, "/keys/a") && !keys_exist(server, "/keys/absent"));

    const cJSON *stats = reply_json(GET(server, "/stats"));
    assert_json(stats, "size", "1");
    assert_json(stats, "puts", "3");
    assert_json(stats, "hits", "3");
    assert_json(stats, "misses", "1");
    assert_json(stats, "hit_ratio", "0.75");
    assert_json(stats, "deletes", "1");
    assert_json(stats, "evictions.total", "0");
    assert_in_range(bytes - (long long)json_number(stats, "bytes"), 100000, 110000);
}

static void start_and_stop_are_idempotent(void **state UNUSED)
{
    static const char *const names[] = {"ttl", "capacity"};
    struct server *server = server_start();
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        for (int turn = 0; turn < 4; turn++) {
            const char *running = turn < 2 ? "false" : "true";
            assert_json(command(server, text("%s/%s", names[i], turn < 2 ? "stop" : "start")),
                        "running", running);
            assert_json(reply_json(GET(server, text("/monitors/%s", names[i]))), "running",
                        running);
            const cJSON *both = reply_json(GET(server, "/monitors"));
            assert_json(both, text("%s.running", names[i]), running);
            assert_json(both, text("%s.running", names[1 - i]), "true");
        }
        assert_json(command(server, text("%s/run", names[i])), "evicted", "0");
    }
}

static void a_stopped_reaper_leaves_lapsed_entries_until_it_is_run_or_started(void **state UNUSED)
{
    struct server *server = server_start();
    double runs = json_number(command(server, "ttl/stop"), "runs");
    keys_fill(server, "", 3000, "1", "1ms");
    sleep_ms(20);
    assert_int_equal(stats_number(server, "size"), 3000);
    const cJSON *pass = command(server, "ttl/run");
    assert_json(pass, "evicted", "3000");
    assert_json(pass, "running", "false");
    assert_int_equal(json_number(pass, "runs"), runs + 1);
    assert_true(json_number(pass, "lag_ms.max") >= 18);

    keys_fill(server, "", 10, "1", "1ms");
    command(server, "ttl/start");
    WAIT_UNTIL(stats_number(server, "evictions.ttl") == 3010);
}

static long times_the_reaper_has_slept(const struct server *server)
{
    const char *script = "grep ^voluntary $(grep -lx 'Name:.ttl' /proc/$0/task/*/status)";
    const char *line = run("sh", "-c", script, text("%d", server->process.pid)).output;
    assert_contains(line, "voluntary_ctxt_switches:");
    return strtol(strchr(line, ':') + 1, NULL, 10);
}

static void the_reaper_sleeps_until_there_is_work(void **state UNUSED)
{
    struct server *server = server_start();
    keys_fill(server, "", 100, "1", "1h");
    sleep_ms(50);
    long sleeps = times_the_reaper_has_slept(server);
    sleep_ms(300);
    // It may only now have got to the wake-up that the first deadline caused.
    assert_in_range(times_the_reaper_has_slept(server), sleeps, sleeps + 2);
    keys_store(server, "/keys/soon?ttl=1ms", "1");
    WAIT_UNTIL(stats_number(server, "evictions.ttl") == 1);
}

static void one_pass_evicts_exactly_the_least_recently_used(void **state UNUSED)
{
    struct server *server = server_start("--max-entries", "100", "--clear-factor", "0.1");
    command(server, "capacity/stop");
    for (int i = 0; i < 110; i++)
        keys_store(server, text("/keys/%d", i), "1");
    // Five uses, then three looks that are none.
    assert_status(GET(server, "/keys/0"), 200);
    assert_status(PUT(server, "/keys/1", .body = "2"), 204);
    assert_status(PATCH(server, "/keys/2?ttl=1h"), 204);
    assert_status(POST(server, "/keys/3?incr=1"), 200);
    assert_status(POST(server, "/batch/get", .body = "{\"keys\":[\"4\"]}"), 200);
    assert_status(HEAD(server, "/keys/5"), 200);
    assert_status(GET(server, "/keys/6?peek=true"), 200);
    assert_status(GET(server, "/keys?prefix=7"), 200);
    assert_int_equal(stats_number(server, "size"), 110);

    assert_json(command(server, "capacity/run"), "evicted", "20");
    assert_range_exists(server, 0, 5, true);
    assert_range_exists(server, 5, 25, false);
    assert_range_exists(server, 25, 110, true);
    assert_json(reply_json(GET(server, "/stats")), "evictions",
                "{\"ttl\":0,\"capacity\":20,\"total\":20}");
    assert_json(command(server, "capacity/run"), "evicted", "0");
}

static void the_clear_factor_is_exact_and_order_holds_within_a_burst(void **state UNUSED)
{
    static const struct {
        int maximum;
        const char *factor;
        int evicted;
    } cases[] = {{100, "0.29", 29}, {100, "0.009", 0}, {10000, "0.05", 500}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int evicted = cases[i].evicted;
        struct server *server = server_start("--max-entries", text("%d", cases[i].maximum),
                                             "--clear-factor", cases[i].factor);
        command(server, "capacity/stop");
        keys_fill(server, "", cases[i].maximum, "1", "0");
        assert_int_equal(json_number(command(server, "capacity/run"), "evicted"), evicted);
        assert_range_exists(server, 0, evicted, false);
        assert_range_exists(server, evicted, evicted + 1, true);
    }
}

static void reaching_the_limit_or_starting_wakes_the_capacity_monitor(void **state UNUSED)
{
    struct server *server = server_start("--max-entries", "100", "--clear-factor", "0.1");
    keys_fill(server, "", 99, "1", "0");
    assert_int_equal(stats_number(server, "size"), 99);
    keys_store(server, "/keys/99", "1");
    WAIT_UNTIL(stats_number(server, "size") == 90);
    assert_range_exists(server, 0, 10, false);

    command(server, "capacity/stop");
    keys_fill(server, "more", 200, "1", "0");
    command(server, "capacity/start");
    WAIT_UNTIL(stats_number(server, "size") == 90);
}

static void a_full_cache_gives_up_lapsed_entries_first(void **state UNUSED)
{
    struct server *server = server_start("--max-entries", "10", "--clear-factor", "0");
    command(server, "ttl/stop");
    keys_fill(server, "", 7, "1", "0");
    keys_fill(server, "brief", 3, "1", "1ms");
    sleep_ms(5);
    keys_fill(server, "new", 3, "1", "0");
    assert_range_exists(server, 0, 7, true);
    keys_store(server, "/keys/one-more", "1");
    assert_range_exists(server, 0, 1, false);
    assert_json(reply_json(GET(server, "/stats")), "evictions",
                "{\"ttl\":3,\"capacity\":1,\"total\":4}");
}

static void the_memory_limit_holds_with_the_monitor_stopped(void **state UNUSED)
{
    enum {
        LIMIT = 16 << 20,
        VALUES = 100
    };
    struct server *server = server_start("--max-memory", "16m");
    command(server, "capacity/stop");
    const char *value = text_repeat("x", 500000);
    for (int i = 0; i < VALUES; i++) {
        keys_store(server, text("/keys/%d", i), value);
        assert_in_range(stats_number(server, "bytes"), 500000, LIMIT);
    }
    assert_int_equal(stats_number(server, "size") + stats_number(server, "evictions.capacity"),
                     VALUES);
}

enum {
    WRITERS = 16,
    WRITES = 150
};

struct flood {
    const struct server *server;
    atomic_int created;
    atomic_int within_limit;
};

static void write_and_watch(int index, void *shared)
{
    struct flood *flood = shared;
    for (int i = 0; i < WRITES; i++) {
        const char *path = text("/keys/%d/%d?ttl=%s", index, i, i % 4 ? "0" : "1ms");
        flood->created += PUT(flood->server, path, .body = "1")->status == 201;
        const cJSON *size = json_at(reply_json(GET(flood->server, "/stats")), "size");
        flood->within_limit += cJSON_GetNumberValue(size) <= 100;
        scratch_clear();
    }
}

static bool all_are_accounted_for(const struct flood *flood)
{
    const cJSON *stats = reply_json(GET(flood->server, "/stats"));
    return json_number(stats, "size") + json_number(stats, "evictions.total") == flood->created;
}

static void a_flood_never_passes_the_entry_limit(void **state UNUSED)
{
    static const char *const policies[] = {"lru", "s3fifo"};
    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        struct flood flood = {.server =
                                  server_start("--max-entries", "100", "--clear-factor", "0.1",
                                               "--threads", "4", "--policy", policies[i])};
        threads_race(WRITERS, write_and_watch, &flood);
        assert_int_equal(flood.created, WRITERS * WRITES);
        assert_int_equal(flood.within_limit, WRITERS * WRITES);
        WAIT_UNTIL(all_are_accounted_for(&flood));
    }
}

static void s3fifo_keeps_hot_keys_through_a_scan_and_lru_does_not(void **state UNUSED)
{
    for (int resists = 0; resists <= 1; resists++) {
        struct server *server =
            server_start("--max-entries", "100", "--policy", resists ? "s3fifo" : "lru");
        keys_fill(server, "", 20, "1", "0");
        for (int i = 0; i < 60; i++)
            assert_status(GET(server, text("/keys/%d", i % 20)), 200);
        keys_fill(server, "scan", 1000, "1", "0");
        assert_range_exists(server, 0, 20, resists);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_fresh_cache_reports_its_settings_and_zeros),
        TEST(counters_follow_what_clients_do),
        TEST(start_and_stop_are_idempotent),
        TEST(a_stopped_reaper_leaves_lapsed_entries_until_it_is_run_or_started),
        TEST(the_reaper_sleeps_until_there_is_work),
        TEST(one_pass_evicts_exactly_the_least_recently_used),
        TEST(the_clear_factor_is_exact_and_order_holds_within_a_burst),
        TEST(reaching_the_limit_or_starting_wakes_the_capacity_monitor),
        TEST(a_full_cache_gives_up_lapsed_entries_first),
        TEST(the_memory_limit_holds_with_the_monitor_stopped),
        TEST(a_flood_never_passes_the_entry_limit),
        TEST(s3fifo_keeps_hot_keys_through_a_scan_and_lru_does_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
