// An entry's settings beside ttl and idle: a date to expire at, a pin and a queue. How they are
// given, how they are shown, and which writes keep them.
#include "tests/support/support.h"

#include <time.h>

#include "tests/support/jobs.h"

// A day that is always ahead, and never by 10 years.
static const char *next_year(const char *rest)
{
    time_t now = time(NULL);
    struct tm utc;
    return text("%d%s", 1900 + gmtime_r(&now, &utc)->tm_year + 1, rest);
}

static void a_date_may_be_written_in_any_zone_or_as_unix_seconds(void **state UNUSED)
{
    static const char *const spellings[] = {
        "-03-01T09:30:00.250Z",       "-03-01t09:30:00.25z", "-03-01T10:30:00.25%2B01:00",
        "-03-01T10:30:00.25+01:00", // a + that nobody escaped arrives as a space
        "-03-01%2010:30:00.25+0100",
        "-03-01T04:00:00.2491-05:30", // never rounded down
    };
    struct server *server = server_start();
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        keys_store(server, text("/keys/a?expires=%s", next_year(spellings[i])), "1");
        assert_header(HEAD(server, "/keys/a"), "X-Expires", next_year("-03-01T09:30:00.250Z"));
    }

    double since = now_ms();
    keys_store(server, text("/keys/a?expires=%.3f", unix_ms() / 1000 + 600), "1");
    assert_countdown(GET(server, "/keys/a"), 600, since);
}

static void a_date_that_could_be_misread_is_refused_with_the_cause(void **state UNUSED)
{
    const char *const refusals[][2] = {
        {next_year("-03-01T09:30:00"), "no zone"},
        {next_year("-03-01"), "not a time"},
        {next_year("-02-30T09:30:00Z"), "not a time"},
        {text("%.0f", unix_ms()), "not milliseconds"},
        {"9999-01-01T00:00:00Z", "10 years"},
        {"5m", "not a time"},
        {"", "not a time"},
        {"1&ttl=5m", "ttl and expires"},
        {"1&ttl=keep", "ttl and expires"},
    };
    struct server *server = server_start();
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        const struct reply *reply = PUT(server, text("/keys/a?expires=%s", refusals[i][0]));
        assert_contains(assert_problem(reply, 400, "bad_parameter")->body, refusals[i][1]);
    }
    assert_problem(PUT(server, "/keys/a?expires=1", .headers = {"X-TTL: 5"}), 400, "bad_parameter");
    const struct reply *batch = keys_fill_with(server, "a", 1, "\"value\":\"\",\"expires\":1e13");
    assert_contains(assert_problem(batch, 400, "bad_batch")->body, "entries[0].expires is over 10");
    assert_int_equal(stats_number(server, "puts"), 0);
}

static void a_date_stands_wherever_a_ttl_can(void **state UNUSED)
{
    struct server *server = server_start("--default-ttl", "1m");
    const char *date = next_year("-03-01T09:30:00.000Z");
    assert_status(POST(server, text("/keys/0?expires=%s", date), .body = "1"), 201);
    assert_body(POST(server, text("/keys/1?incr=1&expires=%s", date)), "1");
    keys_store(server, "/keys/2", "1");
    assert_status(PATCH(server, text("/keys/2?expires=%s", date)), 204);
    assert_status(keys_fill_with(server, "0", 1, text("\"value\":\"\",\"expires\":\"%s\"", date)),
                  200);
    static const char *const paths[] = {"/keys/0", "/keys/1", "/keys/2", "/keys/00"};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        assert_header(HEAD(server, paths[i]), "X-Expires", date);
    assert_body(GET(server, text("/keys/0?expires=%s&pin=true&queue=q", date)), "1");
}

static void a_date_that_has_passed_lapses_at_once_with_its_event_and_its_job(void **state UNUSED)
{
    struct server *server = server_start();
    struct stream *stream = stream_subscribe(server, "values=true");
    keys_store(server, "/keys/a", "old");
    long long passed = (long long)unix_ms() / 1000 - 3600;
    assert_status(PUT(server, text("/keys/a?expires=%lld&queue=q", passed), .body = "late"), 204);
    assert_problem(GET(server, "/keys/a"), 404, "not_found");
    const cJSON *news[] = {assert_event(stream, "expired")->json, jobs_claim_one(server, "q", "")};
    for (size_t i = 0; i < COUNT_OF(news); i++) {
        assert_json(news[i], "value", "\"late\"");
        assert_int_equal(json_number(news[i], "at"), passed * 1000);
    }
}

static void settings_are_shown_to_a_look_and_in_listings(void **state UNUSED)
{
    struct server *server = server_start();
    const char *date = next_year("-03-01T09:30:00.000Z");
    keys_store(server, text("/keys/all?expires=%s&idle=30m&queue=holds", date), "1");
    keys_store(server, "/keys/none", "1");
    const char *const settings[][4] = {
        {"X-Idle", "1800.000", "idle", "1800"},
        {"X-Expires", date, "expires", text("\"%s\"", date)},
        {"X-Pinned", "true", "pin", "true"},
        {"X-Queue", "holds", "queue", "\"holds\""},
    };
    const cJSON *all = json_at(reply_json(GET(server, "/keys?prefix=all")), "keys.0");
    const cJSON *none = json_at(reply_json(GET(server, "/keys?prefix=none")), "keys.0");
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        assert_header(HEAD(server, "/keys/all"), settings[i][0], settings[i][1]);
        assert_header(GET(server, "/keys/all?peek=true"), settings[i][0], settings[i][1]);
        assert_header(HEAD(server, "/keys/none"), settings[i][0], NULL);
        assert_json(all, settings[i][2], settings[i][3]);
        assert_json(none, settings[i][2], NULL);
    }
    keys_store(server, "/keys/sliding?idle=1h", "1");
    assert_header(HEAD(server, "/keys/sliding"), "X-Expires", NULL);
}

#define CREATES .headers = {"If-None-Match: *"}

static void locks_counters_and_limiters_are_pinned_unasked(void **state UNUSED)
{
    const struct {
        struct request request;
        const char *pinned;
    } writes[] = {
        {{"PUT", .path = "?ttl=1h", CREATES}, "true"},
        {{"PUT", .path = "?idle=1h", .body = text_repeat("v", 1024), CREATES}, "true"},
        {{"POST", .path = "?incr=1&ttl=1h"}, "true"},
        {{"POST", .path = "?rate=1/1h"}, "true"},
        {{"PUT", .path = "?pin=true"}, "true"},
        {{"PUT", .path = "?ttl=1h"}, NULL},
        {{"PUT", .path = "?ttl=0", CREATES}, NULL},
        {{"PUT", .path = "?ttl=1h", .body = text_repeat("v", 1025), CREATES}, NULL},
        {{"PUT", .path = "?ttl=1h&pin=false", CREATES}, NULL},
        {{"POST", .path = "?incr=1"}, NULL},
        {{"POST", .path = "?incr=1&ttl=1h&pin=false"}, NULL},
        {{"POST", .path = "?rate=1/1h&pin=0"}, NULL},
    };
    struct server *server = server_start();
    for (size_t i = 0; i < COUNT_OF(writes); i++) {
        struct request request = writes[i].request;
        request.path = text("/keys/%zu%s", i, request.path);
        assert_in_range(http_send(server, &request)->status, 200, 201);
        assert_header(HEAD(server, text("/keys/%zu", i)), "X-Pinned", writes[i].pinned);
    }
    assert_int_equal(stats_number(server, "pinned.size"), 5);
    assert_in_range(stats_number(server, "pinned.bytes"), 1024, stats_number(server, "bytes"));
}

static void a_write_keeps_the_pin_and_the_queue_only_if_it_builds_on_the_entry(void **state UNUSED)
{
    static const struct {
        struct request request;
        const char *pinned, *queue;
    } writes[] = {
        {{"PATCH", .path = "/keys/a?ttl=2h"}, "true", "q"},
        {{"POST", .path = "/keys/a?incr=1"}, "true", "q"},
        {{"PUT", .path = "/keys/a?ttl=keep"}, "true", "q"},
        {{"PUT", .path = "/keys/a?ttl=2h", .headers = {"If-Match: *"}}, "true", "q"},
        {{"PATCH", .path = "/keys/a?queue=other"}, "true", "other"},
        {{"PUT", .path = "/keys/a?ttl=keep&queue=other"}, "true", "other"},
        {{"PATCH", .path = "/keys/a?queue="}, "true", NULL},
        {{"PATCH", .path = "/keys/a?queue=&pin=false"}, NULL, NULL},
        {{"PUT", .path = "/keys/a?ttl=2h"}, NULL, NULL},
        {{"POST", .path = "/batch/put", .body = "{\"entries\":[{\"key\":\"a\",\"value\":\"\"}]}"},
         NULL,
         NULL},
    };
    struct server *server = server_start();
    for (size_t i = 0; i < COUNT_OF(writes); i++) {
        keys_store(server, "/keys/a?ttl=1h&queue=q", "1");
        assert_in_range(http_send(server, &writes[i].request)->status, 200, 204);
        assert_header(HEAD(server, "/keys/a"), "X-Pinned", writes[i].pinned);
        assert_header(HEAD(server, "/keys/a"), "X-Queue", writes[i].queue);
        assert_int_equal(stats_number(server, "pinned.size"), writes[i].pinned != NULL);
        assert_int_equal(stats_number(server, "queues.scheduled"), writes[i].queue != NULL);
    }
}

static void a_timer_cannot_be_left_without_its_deadline_or_its_pin(void **state UNUSED)
{
    static const struct request refused[] = {
        {"PUT", .path = "/keys/a?queue=q"},
        {"PUT", .path = "/keys/a?queue=q&ttl=1h&pin=false"},
        {"PUT", .path = "/keys/a", .headers = {"If-Match: *"}},
        {"PATCH", .path = "/keys/a?ttl=0"},
        {"PATCH", .path = "/keys/a?pin=false"},
        {"POST", .path = "/keys/new?incr=1&queue=q"},
    };
    struct server *server = server_start();
    double since = now_ms();
    const char *etag = keys_store(server, "/keys/a?ttl=1h&queue=q", "1");
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_problem(http_send(server, &refused[i]), 400, "bad_parameter");
    assert_problem(keys_fill_with(server, "b", 1, "\"value\":\"\",\"queue\":\"q\""), 400,
                   "bad_batch");
    assert_countdown(assert_header(HEAD(server, "/keys/a"), "ETag", etag), 3600, since);
    assert_int_equal(jobs_count(server, "q", "scheduled"), 1);
}

static void a_number_may_come_as_a_program_prints_it(void **state UNUSED)
{
    struct server *server = server_start();
    double since = now_ms();
    keys_store(server, "/keys/a?ttl=3.6e%2B03", "1");
    assert_countdown(GET(server, "/keys/a"), 3600, since);
    keys_store(server, "/keys/a?ttl=3.6e+03", "1");
    assert_countdown(GET(server, "/keys/a"), 3600, since);
    keys_store(server, "/keys/a?ttl=1e-05", "1");
    WAIT_UNTIL(!keys_exist(server, "/keys/a"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_date_may_be_written_in_any_zone_or_as_unix_seconds),
        TEST(a_date_that_could_be_misread_is_refused_with_the_cause),
        TEST(a_date_stands_wherever_a_ttl_can),
        TEST(a_date_that_has_passed_lapses_at_once_with_its_event_and_its_job),
        TEST(settings_are_shown_to_a_look_and_in_listings),
        TEST(locks_counters_and_limiters_are_pinned_unasked),
        TEST(a_write_keeps_the_pin_and_the_queue_only_if_it_builds_on_the_entry),
        TEST(a_timer_cannot_be_left_without_its_deadline_or_its_pin),
        TEST(a_number_may_come_as_a_program_prints_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
