// Durations, and every way to set or change when an entry lapses.
#include "tests/support/support.h"

#include <string.h>

// Proves that the reaper has passed every deadline up to `ttl` from now.
static void outwait(const struct server *server, const char *ttl)
{
    struct stream *stream = stream_open(server, "/events?prefix=marker");
    assert_event(stream, "ready");
    keys_store(server, text("/keys/marker?ttl=%s", ttl), "");
    assert_event(stream, "expired");
}

static void keys_vanish_in_turn_with_no_read_touching_them(void **state UNUSED)
{
    struct server *server = server_start();
    double since = now_ms();
    keys_store(server, "/keys/forever?ttl=0", "1");
    for (int seconds = 3; seconds >= 1; seconds--)
        keys_store(server, text("/keys/%d?ttl=%d", seconds, seconds), "1");
    for (int gone = 1; gone <= 3; gone++) {
        WAIT_UNTIL(stats_number(server, "evictions.ttl") >= gone);
        CHECK(now_ms() - since >= gone * 1000, "key %d went early", gone);
        assert_true(stats_number(server, "size") <= 4 - gone);
    }
    assert_int_equal(stats_number(server, "hits") + stats_number(server, "misses"), 0);
    assert_header(assert_body(GET(server, "/keys/forever"), "1"), "X-TTL", NULL);
}

// After a stall the first deadline may have passed, which would prove nothing.
static void change_in_time(const struct server *server, const char *method, const char *key,
                           const char *query)
{
    WAIT_UNTIL(
        keys_store(server, text("/keys/%s?ttl=100ms", key), "old") &&
        HTTP(server, method, text("/keys/%s%s", key, query), .body = *method == 'P' ? "new" : NULL)
                ->status == 204);
}

static void only_the_last_deadline_counts(void **state UNUSED)
{
    struct server *server = server_start();
    change_in_time(server, "PUT", "longer", "?ttl=1h");
    change_in_time(server, "PUT", "never", "");
    change_in_time(server, "DELETE", "again", "");
    keys_store(server, "/keys/again?ttl=1h", "new");
    keys_store(server, "/keys/shorter?ttl=1h", "old");
    keys_store(server, "/keys/shorter?ttl=1ms", "new");
    // A deadline whose low 32 bits of milliseconds are all but due.
    keys_store(server, "/keys/far?ttl=4294967297ms", "new");
    outwait(server, "101ms");
    WAIT_UNTIL(stats_number(server, "size") == 4);
    assert_body(GET(server, "/keys/longer"), "new");
    assert_body(GET(server, "/keys/never"), "new");
    assert_body(GET(server, "/keys/again"), "new");
    assert_body(GET(server, "/keys/far"), "new");
}

static void durations_are_read_in_every_form(void **state UNUSED)
{
    static const struct {
        const char *form;
        double seconds;
    } cases[] = {
        {"60", 60},           {"90.5", 90.5},
        {"0100", 100},        {"61500ms", 61.5},
        {"70s", 70},          {"30m", 1800},
        {"1.5h", 5400},       {"2D", 172800},
        {"1h30m", 5400},      {"1D2H3M4S5MS", 93784.005},
        {"3650d", 315360000},
    };
    struct server *server = server_start();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        double since = now_ms();
        keys_store(server, text("/keys/a?ttl=%s", cases[i].form), "1");
        const struct reply *got = GET(server, "/keys/a");
        assert_countdown(got, cases[i].seconds, since);
        assert_int_equal(
            strlen(reply_header(got, "X-TTL")) - strcspn(reply_header(got, "X-TTL"), "."), 4);
    }
}

static void a_tiny_duration_does_not_become_forever(void **state UNUSED)
{
    struct server *server = server_start();
    keys_store(server, "/keys/a?ttl=0.0000000000000000000001", "1");
    keys_store(server, "/keys/b?idle=0.1ms", "1");
    WAIT_UNTIL(stats_number(server, "evictions.ttl") == 2);
}

static void bad_durations_change_nothing(void **state UNUSED)
{
    static const char *const forms[] = {
        "=-1",
        "=",
        "",
        "=nan",
        "=inf",
        "=1,5",
        "=0x10",
        "=5x",
        "=m",
        "=1..2",
        "=1h-5m",
        "=5%00",
        "=3660d",
        "=18446744073709561",
        "=18446744073709551617",
        "=99999999999999999999d",
    };
    struct server *server = server_start();
    double since = now_ms();
    keys_store(server, "/keys/a?ttl=1h", "7");
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        assert_problem(PUT(server, text("/keys/a?ttl%s", forms[i]), .body = "8"), 400,
                       "bad_duration");
        assert_problem(PUT(server, text("/keys/a?idle%s", forms[i]), .body = "8"), 400,
                       "bad_duration");
        assert_problem(PATCH(server, text("/keys/a?ttl%s", forms[i])), 400, "bad_duration");
        assert_problem(POST(server, text("/keys/a?incr=1&ttl%s", forms[i])), 400, "bad_duration");
    }
    assert_problem(PUT(server, "/keys/a", .body = "8", .headers = {"X-TTL: soon"}), 400,
                   "bad_duration");
    assert_countdown(assert_body(GET(server, "/keys/a"), "7"), 3600, since);
}

static void a_ttl_given_twice_must_agree(void **state UNUSED)
{
    struct server *server = server_start();
    assert_status(PUT(server, "/keys/a?ttl=60&TTL=61", .body = "1"), 400);
    assert_status(PUT(server, "/keys/a?ttl=60", .body = "1", .headers = {"X-TTL: 61"}), 400);
    assert_status(PUT(server, "/keys/a", .body = "1", .headers = {"X-TTL: 60", "X-TTL: 61"}), 400);
    assert_status(PUT(server, "/keys/a?ttl=60&ttl=60", .body = "1", .headers = {"X-TTL: 60"}), 201);
    double since = now_ms();
    assert_status(PUT(server, "/keys/a", .body = "1", .headers = {"x-ttl: 2m"}), 204);
    assert_countdown(GET(server, "/keys/a"), 120, since);
}

static void the_default_ttl_applies_only_if_no_expiry_is_named(void **state UNUSED)
{
    struct server *server = server_start("--default-ttl", "10m");
    double since = now_ms();
    keys_store(server, "/keys/plain", "1");
    keys_store(server, "/keys/forever?ttl=0", "1");
    keys_store(server, "/keys/idle?idle=1h", "1");
    assert_status(
        POST(server, "/batch/put", .body = "{\"entries\":[{\"key\":\"batch\",\"value\":\"1\"}]}"),
        200);
    assert_countdown(GET(server, "/keys/plain"), 600, since);
    assert_countdown(GET(server, "/keys/batch"), 600, since);
    assert_countdown(POST(server, "/keys/counter?incr=1"), 600, since);
    assert_countdown(GET(server, "/keys/idle"), 3600, since);
    assert_header(assert_status(GET(server, "/keys/forever"), 200), "X-TTL", NULL);
}

static void a_lapsed_entry_is_absent_before_it_is_reaped(void **state UNUSED)
{
    struct server *server = server_start();
    assert_status(POST(server, "/monitors/ttl/stop"), 200);
    keys_fill(server, "", 10, "5", "1ms");
    sleep_ms(5);
    assert_json(reply_json(GET(server, "/keys")), "keys", "[]");
    assert_status(GET(server, "/keys/0"), 404);
    assert_status(HEAD(server, "/keys/1"), 404);
    assert_status(PATCH(server, "/keys/2?ttl=1h"), 404);
    assert_status(PUT(server, "/keys/3?ttl=keep", .body = "1"), 404);
    assert_status(DELETE(server, "/keys/4?return=value"), 404);
    assert_status(PUT(server, "/keys/5", .body = "1", .headers = {"If-None-Match: *"}), 201);
    assert_json(reply_json(POST(server, "/keys/6?incr=1")), "", "1");
    assert_json(reply_json(POST(server, "/batch/get", .body = "{\"keys\":[\"7\"]}")), "entries",
                "[null]");
    assert_json(reply_json(POST(server, "/batch/delete", .body = "{\"keys\":[\"8\"]}")), "deleted",
                "0");
    assert_json(reply_json(DELETE(server, "/keys?prefix=9")), "deleted", "0");

    assert_status(POST(server, "/monitors/ttl/run"), 200);
    assert_int_equal(stats_number(server, "evictions.ttl"), 10);
    assert_int_equal(stats_number(server, "deletes"), 0);
}

static void keep_replaces_the_value_and_never_creates(void **state UNUSED)
{
    struct server *server = server_start();
    assert_problem(PUT(server, "/keys/a?ttl=keep", .body = "late"), 404, "not_found");
    assert_false(keys_exist(server, "/keys/a"));

    double since = now_ms();
    const char *etag = keys_store(server, "/keys/a?ttl=1h", "old");
    sleep_ms(20);
    assert_string_not_equal(keys_store(server, "/keys/a?ttl=keep", "new"), etag);
    const struct reply *got = assert_body(GET(server, "/keys/a"), "new");
    assert_countdown(got, 3600, since);
    assert_true(keys_seconds_left(got) < 3599.99);

    keys_store(server, "/keys/a?idle=10m", "old");
    keys_store(server, "/keys/a?ttl=keep", "new");
    sleep_ms(20);
    since = now_ms();
    assert_countdown(GET(server, "/keys/a"), 600, since);
}

static void only_real_reads_renew_an_idle_entry(void **state UNUSED)
{
    struct server *server = server_start();
    keys_store(server, "/keys/a?idle=1h", "1");
    sleep_ms(50);
    assert_status(HEAD(server, "/keys/a"), 200);
    assert_body(GET(server, "/keys/a?peek=true"), "1");
    assert_status(GET(server, "/keys"), 200);
    assert_true(keys_seconds_left(HEAD(server, "/keys/a")) < 3599.96);

    const struct request reads[] = {
        {.method = "GET", .path = "/keys/a"},
        {.method = "GET", .path = "/keys/a?peek=false"},
        {.method = "POST", .path = "/keys/a?lease=1"},
        {.method = "POST", .path = "/batch/get", .body = "{\"keys\":[\"a\"]}"},
    };
    for (size_t i = 0; i < COUNT_OF(reads); i++) {
        sleep_ms(20);
        double since = now_ms();
        assert_status(http_send(server, &reads[i]), 200);
        assert_countdown(HEAD(server, "/keys/a"), 3600, since);
    }
}

static void an_idle_entry_lapses_once_the_reads_stop(void **state UNUSED)
{
    struct server *server = server_start();
    struct stream *stream = stream_open(server, "/events");
    assert_event(stream, "ready");
    double last_read = unix_ms();
    keys_store(server, "/keys/a?idle=200ms", "1");
    for (int i = 0; i < 6; i++) {
        sleep_ms(50);
        double asked = unix_ms();
        if (GET(server, "/keys/a")->status == 200)
            last_read = asked;
        else
            CHECK(unix_ms() - last_read >= 199, "it lapsed although it was being read");
    }
    assert_true(json_number(assert_event(stream, "expired")->json, "at") >= last_read + 198);
}

static void the_earlier_of_ttl_and_idle_wins(void **state UNUSED)
{
    struct server *server = server_start();
    double since = now_ms();
    keys_store(server, "/keys/a?ttl=1h&idle=10m", "1");
    assert_countdown(GET(server, "/keys/a"), 600, since);
    keys_store(server, "/keys/b?ttl=50ms&idle=10m", "1");
    WAIT_UNTIL(GET(server, "/keys/b")->status == 404);
}

static void patch_changes_only_what_it_names(void **state UNUSED)
{
    struct server *server = server_start();
    assert_problem(PATCH(server, "/keys/a?ttl=1h"), 404, "not_found");
    const char *etag = keys_store(server, "/keys/a", "1");
    double since = now_ms();
    static const struct {
        const char *query;
        double seconds;
    } steps[] = {{"ttl=1h", 3600}, {"idle=10m", 600},         {"ttl=2h", 600},
                 {"idle=0", 7200}, {"ttl=3h&idle=4h", 10800}, {"ttl=0", 14400}};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        assert_status(PATCH(server, text("/keys/a?%s", steps[i].query)), 204);
        const struct reply *got = assert_body(GET(server, "/keys/a"), "1");
        assert_header(got, "ETag", etag);
        assert_countdown(got, steps[i].seconds, since);
    }
    assert_status(PATCH(server, "/keys/a?idle=0"), 204);
    assert_header(assert_body(GET(server, "/keys/a"), "1"), "X-TTL", NULL);
    assert_status(PATCH(server, "/keys/a"), 400);
    assert_status(PATCH(server, "/keys/a?ttl=1ms"), 204);
    WAIT_UNTIL(stats_number(server, "evictions.ttl") == 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(keys_vanish_in_turn_with_no_read_touching_them),
        TEST(only_the_last_deadline_counts),
        TEST(durations_are_read_in_every_form),
        TEST(a_tiny_duration_does_not_become_forever),
        TEST(bad_durations_change_nothing),
        TEST(a_ttl_given_twice_must_agree),
        TEST(the_default_ttl_applies_only_if_no_expiry_is_named),
        TEST(a_lapsed_entry_is_absent_before_it_is_reaped),
        TEST(keep_replaces_the_value_and_never_creates),
        TEST(only_real_reads_renew_an_idle_entry),
        TEST(an_idle_entry_lapses_once_the_reads_stop),
        TEST(the_earlier_of_ttl_and_idle_wins),
        TEST(patch_changes_only_what_it_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
