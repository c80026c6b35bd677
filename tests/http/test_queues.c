// Timers and the jobs that they become, as workers see them.
#include "tests/support/support.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/jobs.h"

static void assert_none_is_ready(const struct server *server, const char *queue)
{
    assert_body(POST(server, text("/queues/%s/claim?wait=0", queue)), "{\"jobs\":[]}\n");
}

static void assert_lost(const struct server *server, const char *path, const cJSON *job)
{
    const cJSON *answer = reply_json(POST(server, path, .body = jobs_receipts(job)));
    assert_json(answer, strstr(path, "/ack") ? "acked" : "deferred", "0");
    assert_string_equal(json_string(answer, "lost.0"), json_string(job, "receipt"));
}

static void a_timer_is_a_key_until_it_lapses_and_then_a_job(void **state UNUSED)
{
    struct server *server = server_start();
    struct stream *stream = stream_subscribe(server, "values=true");
    assert_status(PUT(server, "/keys/seat/14c?ttl=1h&queue=holds", .body = "\xff\0", .size = 2,
                      .headers = {"Content-Type: x/y", "Content-Encoding: br"}),
                  201);
    assert_bytes(GET(server, "/keys/seat/14c"), "\xff\0", 2);
    assert_none_is_ready(server, "holds");

    double before = unix_ms();
    assert_status(PATCH(server, "/keys/seat/14c?ttl=50ms"), 204);
    const cJSON *job = jobs_claim_one(server, "holds", "");
    assert_true(unix_ms() >= json_number(job, "at") && json_number(job, "at") >= before + 49);
    assert_json(job, "attempt", "1");
    assert_json(job, "value", "\"/wA=\"");
    const cJSON *event = assert_event(stream, "expired")->json;
    static const char *const shared[] = {
        "key", "created_at", "at", "value", "encoding", "content_type", "content_encoding"};
    for (size_t i = 0; i < COUNT_OF(shared); i++)
        assert_json(job, shared[i], json_print(json_at(event, shared[i])));

    assert_status(PUT(server, "/keys/seat/14c", .headers = {"If-None-Match: *"}), 201);
    jobs_acknowledge(server, "holds", job);
    assert_lost(server, "/queues/holds/ack", job);
    assert_true(keys_exist(server, "/keys/seat/14c"));
    assert_body(GET(server, "/queues"), "{\"queues\":[]}\n");
}

static void a_timer_that_is_cancelled_or_postponed_makes_no_job(void **state UNUSED)
{
    static const struct request changes[] = {
        {"DELETE", .path = "/keys/a"},
        {"DELETE", .path = "/keys/a?return=value"},
        {"PUT", .path = "/keys/a?ttl=1ms"},
        {"POST", .path = "/batch/delete", .body = "{\"keys\":[\"a\"]}"},
        {"PATCH", .path = "/keys/a?ttl=2h"},
    };
    struct server *server = server_start();
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        keys_store(server, "/keys/a?ttl=1h&queue=q", "1");
        assert_in_range(http_send(server, &changes[i])->status, 200, 204);
        assert_int_equal(jobs_count(server, "q", "scheduled"), i == COUNT_OF(changes) - 1);
    }
    assert_json(jobs_claim(server, "q", "wait=20ms"), "", "[]");
}

enum {
    TIMERS = 400
};

struct race {
    const struct server *server;
    _Atomic int handled[TIMERS], failures;
};

// Each take follows its timer by a little less or a little more than the ttl.
static void set_and_take(int index, void *shared)
{
    struct race *race = shared;
    for (int i = index; i < TIMERS; i += 4) {
        race->failures += PUT(race->server, text("/keys/%d?ttl=1ms&queue=q", i))->status != 201;
        usleep((unsigned)i * 7);
        race->handled[i] += DELETE(race->server, text("/keys/%d?return=value", i))->status == 200;
    }
}

static void assert_each_was_handled_once(const struct race *race)
{
    assert_int_equal(race->failures, 0);
    for (int i = 0; i < TIMERS; i++)
        CHECK(race->handled[i] == 1, "timer %d was handled %d times", i, race->handled[i]);
}

static void claim_until_none_is_left(int index, void *shared)
{
    struct race *race = shared;
    const char *path = text("/queues/q/claim?wait=0&lease=1h&limit=%d", 1 + index);
    for (const cJSON *job = NULL;; job = job->next) {
        job = job ?: json_at(reply_json(POST(race->server, path)), "jobs.0");
        if (!job)
            return;
        race->handled[strtol(cJSON_GetStringValue(json_at(job, "key")), NULL, 10)]++;
    }
}

static void a_take_gets_the_value_or_there_is_a_job_and_never_both(void **state UNUSED)
{
    struct race race = {.server = server_start()};
    threads_race(4, set_and_take, &race);
    WAIT_UNTIL(jobs_count(race.server, "q", "scheduled") == 0);
    assert_true(jobs_count(race.server, "q", "ready") > 0);
    claim_until_none_is_left(99, &race);
    assert_each_was_handled_once(&race);
}

static void racing_workers_each_get_jobs_of_their_own(void **state UNUSED)
{
    struct race race = {.server = server_start()};
    jobs_make(race.server, "q", "", TIMERS);
    threads_race(8, claim_until_none_is_left, &race);
    assert_each_was_handled_once(&race);
}

static void the_longest_due_comes_first_and_a_claim_keeps_to_its_limit(void **state UNUSED)
{
    struct server *server = server_start();
    for (int i = 0; i < 5; i++)
        keys_store(server, text("/keys/%d?queue=q&expires=%.0f", i, unix_ms() / 1000 - 60 * i - 60),
                   "1");
    WAIT_UNTIL(jobs_count(server, "q", "ready") == 5);
    assert_json(jobs_claim_one(server, "q", ""), "key", "\"4\"");
    const cJSON *two = jobs_claim(server, "q", "limit=2");
    assert_json(two, "0.key", "\"3\"");
    assert_json(two, "1.key", "\"2\"");
    assert_json(two, "2", NULL);
    // It does not wait for the limit to be reached.
    assert_int_equal(cJSON_GetArraySize(jobs_claim(server, "q", "limit=1000&wait=1h")), 2);
}

static void a_job_that_is_not_acknowledged_comes_again_under_a_new_receipt(void **state UNUSED)
{
    struct server *server = server_start();
    jobs_make(server, "q", "a", 1);
    double claimed_at = now_ms();
    const cJSON *first = jobs_claim_one(server, "q", "lease=100ms");
    const cJSON *second = jobs_claim_one(server, "q", "lease=1ms");
    assert_true(now_ms() >= claimed_at + 100);
    assert_json(second, "attempt", "2");
    assert_string_equal(json_string(second, "id"), json_string(first, "id"));
    assert_int_equal(json_number(second, "at"), json_number(first, "at"));
    assert_lost(server, "/queues/q/ack", first);
    assert_lost(server, "/queues/q/defer", first);
    assert_lost(server, "/queues/other/ack", second);

    // Work that ran over its lease still counts, if nobody else has begun it.
    WAIT_UNTIL(jobs_count(server, "q", "ready") == 1);
    jobs_acknowledge(server, "q", second);
    jobs_make(server, "q", "a", 1);
    assert_string_not_equal(json_string(jobs_claim_one(server, "q", ""), "id"),
                            json_string(first, "id"));
}

static void deferring_gives_more_time_or_gives_the_job_back(void **state UNUSED)
{
    struct server *server = server_start();
    jobs_make(server, "q", "a", 1);
    const char *receipts = jobs_receipts(jobs_claim_one(server, "q", "lease=1ms"));
    assert_body(POST(server, "/queues/q/defer", .body = receipts),
                "{\"deferred\":1,\"lost\":[]}\n");
    assert_json(jobs_claim(server, "q", "wait=20ms"), "", "[]");
    assert_int_equal(jobs_count(server, "q", "claimed"), 1);

    double deferred_at = now_ms();
    assert_json(reply_json(POST(server, "/queues/q/defer?for=50ms", .body = receipts)), "deferred",
                "1");
    receipts = jobs_receipts(jobs_claim_one(server, "q", "lease=1h"));
    assert_true(now_ms() >= deferred_at + 50);
    assert_status(POST(server, "/queues/q/defer?for=0", .body = receipts), 200);
    assert_json(jobs_claim_one(server, "q", "wait=0"), "attempt", "3");
}

static void a_job_that_keeps_failing_goes_to_the_dead_letters(void **state UNUSED)
{
    struct server *server = server_start();
    const char *queue = text_repeat("q", 64), *dead = text("%s.dead", queue);
    jobs_make(server, queue, "a", 1);
    jobs_claim_one(server, queue, "lease=1ms&max_attempts=2");
    const cJSON *last = jobs_claim_one(server, queue, "lease=1ms&max_attempts=2");
    int mourner = raw_open(server, raw_request(text("POST /queues/%s/claim", dead)));
    WAIT_UNTIL(jobs_count(server, queue, "ready") == 1);
    assert_json(jobs_claim(server, queue, "wait=0&max_attempts=2"), "", "[]");

    const cJSON *letter = json_at(reply_json(raw_reply(mourner)), "jobs.0");
    close(mourner);
    assert_string_equal(json_string(letter, "id"), json_string(last, "id"));
    assert_json(letter, "attempt", "1");
    assert_lost(server, text("/queues/%s/ack", queue), last);
    jobs_acknowledge(server, dead, letter);
}

static int count_answered(const int *sockets, int count)
{
    int answered = 0;
    for (int i = 0; i < count; i++)
        answered += raw_readable(sockets[i], 0);
    return answered;
}

static void one_job_ends_one_wait_and_a_worker_that_has_left_takes_none(void **state UNUSED)
{
    enum {
        WAITERS = 40,
        LEAVERS = 20
    };
    struct server *server = server_start();
    int sockets[WAITERS], *stayers = sockets + LEAVERS;
    for (int i = 0; i < WAITERS; i++)
        sockets[i] = raw_open(server, raw_request("POST /queues/q/claim?wait=1h&lease=1h"));
    WAIT_UNTIL(stats_number(server, "connections") == WAITERS + 1);
    for (int i = 0; i < LEAVERS; i++)
        close(sockets[i]);
    WAIT_UNTIL(stats_number(server, "connections") == WAITERS - LEAVERS + 1);

    for (int jobs = 1; jobs <= 3; jobs++) {
        keys_store(server, "/keys/a?ttl=1ms&queue=q", "1");
        WAIT_UNTIL(count_answered(stayers, WAITERS - LEAVERS) >= jobs);
        assert_int_equal(jobs_count(server, "q", "claimed"), jobs);
        assert_int_equal(count_answered(stayers, WAITERS - LEAVERS), jobs);
    }
    // A stop ends the other waits as if they had run out.
    server_stop(server);
    int with_job = 0;
    for (int i = 0; i < WAITERS - LEAVERS; i++) {
        with_job += !!json_at(reply_json(assert_status(raw_reply(stayers[i]), 200)), "jobs.0");
        close(stayers[i]);
    }
    assert_int_equal(with_job, 3);
}

static void queues_are_counted_in_listings_stats_and_metrics(void **state UNUSED)
{
    struct server *server = server_start();
    assert_body(GET(server, "/queues/unused"),
                "{\"queues\":[{\"name\":\"unused\",\"scheduled\":0,\"ready\":0,\"claimed\":0,"
                "\"oldest_ready_seconds\":0.000}]}\n");
    assert_status(keys_fill_with(server, "later", 3, "\"value\":\"\",\"ttl\":60,\"queue\":\"b\""),
                  200);
    const char *due = text("\"value\":\"\",\"expires\":%.0f,\"queue\":\"a\"", unix_ms() / 1e3 - 99);
    assert_status(keys_fill_with(server, "due", 3, due), 200);
    WAIT_UNTIL(jobs_count(server, "a", "ready") == 3);
    jobs_claim_one(server, "a", "");

    const cJSON *queues = json_at(reply_json(GET(server, "/queues")), "queues");
    assert_json(queues, "0.name", "\"a\"");
    assert_json(queues, "0.ready", "2");
    assert_json(queues, "0.claimed", "1");
    assert_in_range(json_number(queues, "0.oldest_ready_seconds"), 98, 200);
    assert_json(queues, "1.scheduled", "3");
    assert_json(queues, "2", NULL);
    assert_int_equal(stats_number(server, "queues.count"), 2);
    assert_int_equal(stats_number(server, "queues.ready"), 2);
    assert_int_equal(stats_number(server, "pinned.size"), 6);
    assert_int_equal(stats_number(server, "size"), 3);
    const char *metrics = GET(server, "/metrics")->body;
    assert_contains(metrics, "\nlapse_queue_jobs{queue=\"a\",state=\"claimed\"} 1\n");
    assert_contains(metrics, "\nlapse_queue_jobs{queue=\"b\",state=\"scheduled\"} 3\n");
    assert_contains(metrics, "\nlapse_queue_oldest_ready_seconds{queue=\"b\"} 0.000\n");
}

static void waiting_for_a_job_is_not_counted_as_latency(void **state UNUSED)
{
    struct server *server = server_start("--threads", "1");
    const char *name = "\nlapse_http_request_duration_seconds_count ";
    long before = strtol(strstr(GET(server, "/metrics")->body, name) + strlen(name), NULL, 10);
    jobs_claim(server, "q", "wait=1ms");
    assert_contains(GET(server, "/metrics")->body, text("%s%ld\n", name, before + 1));
}

static void deleting_a_queue_drops_its_jobs_and_nothing_else(void **state UNUSED)
{
    struct server *server = server_start();
    jobs_make(server, "q", "a", 300);
    jobs_make(server, "other", "b", 300);
    keys_store(server, "/keys/later?ttl=1h&queue=q", "1");
    const cJSON *claimed = jobs_claim_one(server, "q", "");
    assert_body(DELETE(server, "/queues/q"), "{\"deleted\":300}\n");
    assert_lost(server, "/queues/q/ack", claimed);
    assert_none_is_ready(server, "q");
    assert_int_equal(jobs_count(server, "q", "scheduled"), 1);
    assert_int_equal(jobs_count(server, "other", "ready"), 300);
}

static void emptying_the_cache_cancels_timers_only_when_told_to(void **state UNUSED)
{
    static const char *const queries[] = {"all=true", "prefix=a"};
    struct server *server = server_start();
    jobs_make(server, "q", "a/job", 1);
    for (size_t i = 0; i < COUNT_OF(queries); i++) {
        keys_store(server, "/keys/a/timer?ttl=1h&queue=q", "1");
        keys_store(server, "/keys/a/pinned?pin=true", "1");
        keys_store(server, "/keys/a/plain", "1");
        assert_body(DELETE(server, text("/keys?%s", queries[i])), "{\"deleted\":2,\"kept\":1}\n");
        assert_true(keys_exist(server, "/keys/a/timer"));
        assert_body(DELETE(server, text("/keys?%s&timers=true", queries[i])), "{\"deleted\":1}\n");
        assert_int_equal(jobs_count(server, "q", "scheduled"), 0);
    }
    assert_int_equal(jobs_count(server, "q", "ready"), 1);
}

static void a_timer_holds_up_to_a_mebibyte_and_a_claim_a_few_of_those(void **state UNUSED)
{
    struct server *server = server_start();
    const char *largest = text_repeat("v", MIB), *too_large = text("%s+", largest);
    assert_problem(PUT(server, "/keys/a?ttl=1h&queue=q", .body = too_large), 413,
                   "value_too_large");
    assert_problem(keys_fill_with(server, "a", 1,
                                  text("\"value\":\"%s\",\"ttl\":9,\"queue\":\"q\"", too_large)),
                   413, "value_too_large");
    keys_store(server, "/keys/a?ttl=1h", too_large);
    assert_problem(PATCH(server, "/keys/a?queue=q"), 413, "value_too_large");

    for (int i = 0; i < 6; i++)
        keys_store(server, "/keys/a?expires=1&queue=q", largest);
    WAIT_UNTIL(jobs_count(server, "q", "ready") == 6);
    const cJSON *jobs = jobs_claim(server, "q", "limit=6");
    assert_int_equal(cJSON_GetArraySize(jobs), 4);
    assert_string_equal(json_string(jobs, "3.value"), largest);
}

static void there_may_be_a_thousand_queues(void **state UNUSED)
{
    struct server *server = server_start();
    const char *entries = "null";
    for (int i = 0; i < 1000; i++)
        entries = text("%s,{\"key\":\"%d\",\"value\":\"\",\"ttl\":3600,\"queue\":\"q%d\"}", entries,
                       i, i);
    assert_status(POST(server, "/batch/put", .body = text("{\"entries\":[%s]}", entries)), 200);
    assert_contains(assert_problem(PUT(server, "/keys/a?ttl=1h&queue=more"), 507, "no_room")->body,
                    "1000 queues");
    assert_status(PUT(server, "/keys/a?ttl=1h&queue=q7"), 201);
    assert_status(DELETE(server, "/keys/0"), 204);
    assert_status(PUT(server, "/keys/b?ttl=1h&queue=more"), 201);
    assert_int_equal(cJSON_GetArraySize(json_at(reply_json(GET(server, "/queues")), "queues")),
                     1000);
}

static void bad_requests_to_a_queue_are_refused_and_take_no_job(void **state UNUSED)
{
    const struct {
        const char *path, *body, *code, *cause;
    } refusals[] = {
        {"/queues/Q/claim", NULL, "bad_parameter", "a-z"},
        {text("/queues/%s/claim", text_repeat("q", 65)), NULL, "bad_parameter", "1 to 64"},
        {"/keys/a?ttl=1h&queue=a%2Fb", "1", "bad_parameter", "a-z"},
        {"/keys/a?ttl=1h&queue=..", "1", "bad_parameter", "a URL"},
        {"/queues/q/claim?limit=0", NULL, "bad_parameter", "to 1000"},
        {"/queues/q/claim?limit=1001", NULL, "bad_parameter", "to 1000"},
        {"/queues/q/claim?lease=0", NULL, "bad_duration", "1ms or more"},
        {"/queues/q/claim?max_attempts=0", NULL, "bad_parameter", "max_attempts"},
        {"/queues/q/claim?timeout=5", NULL, "unknown_parameter", "wait"},
        {"/queues/q/claim", "{\"limit\":5}", "bad_parameter", "no body"},
        {"/queues/q/ack", NULL, "missing_body", "receipts"},
        {"/queues/q/ack", "{\"receipt\":\"a\"}", "bad_batch", "receipts"},
        {"/queues/q/ack", "{\"receipts\":[{\"id\":1}]}", "bad_batch", "receipts[0]"},
        {"/queues/q/defer?for=-1", "{\"receipts\":[]}", "bad_duration", "negative"},
    };
    struct server *server = server_start();
    jobs_make(server, "q", "a", 1);
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        const struct reply *reply = POST(server, refusals[i].path, .body = refusals[i].body);
        assert_contains(assert_problem(reply, 400, refusals[i].code)->body, refusals[i].cause);
    }
    assert_problem(GET(server, "/queues/q/claim"), 405, "method_not_allowed");
    assert_int_equal(jobs_count(server, "q", "ready"), 1);

    const char *receipt = json_string(jobs_claim_one(server, "q", ""), "receipt");
    const char *body = text("{\"receipts\":[\"\",\"%s\",\"\\\"é\",\"%s\"]}", receipt, receipt);
    assert_body(POST(server, "/queues/q/ack", .body = body),
                text("{\"acked\":1,\"lost\":[\"\",\"\\\"é\",\"%s\"]}\n", receipt));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_timer_is_a_key_until_it_lapses_and_then_a_job),
        TEST(a_timer_that_is_cancelled_or_postponed_makes_no_job),
        TEST(a_take_gets_the_value_or_there_is_a_job_and_never_both),
        TEST(racing_workers_each_get_jobs_of_their_own),
        TEST(the_longest_due_comes_first_and_a_claim_keeps_to_its_limit),
        TEST(a_job_that_is_not_acknowledged_comes_again_under_a_new_receipt),
        TEST(deferring_gives_more_time_or_gives_the_job_back),
        TEST(a_job_that_keeps_failing_goes_to_the_dead_letters),
        TEST(one_job_ends_one_wait_and_a_worker_that_has_left_takes_none),
        TEST(queues_are_counted_in_listings_stats_and_metrics),
        TEST(waiting_for_a_job_is_not_counted_as_latency),
        TEST(deleting_a_queue_drops_its_jobs_and_nothing_else),
        TEST(emptying_the_cache_cancels_timers_only_when_told_to),
        TEST(a_timer_holds_up_to_a_mebibyte_and_a_claim_a_few_of_those),
        TEST(there_may_be_a_thousand_queues),
        TEST(bad_requests_to_a_queue_are_refused_and_take_no_job),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
