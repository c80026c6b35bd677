// What an operator sees: the log and /metrics.
#include "tests/support/slow.h"
#include "tests/support/support.h"

#include <fcntl.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TIME "[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}\\.[0-9]{3}Z"

static void assert_matches(const char *line, const char *pattern)
{
    regex_t expression;
    assert_int_equal(regcomp(&expression, pattern, REG_EXTENDED | REG_NOSUB), 0);
    int mismatch = regexec(&expression, line, 0, NULL, 0);
    regfree(&expression);
    CHECK(!mismatch, "\"%s\" is not like %s", line, pattern);
}

// The whole log of a run in which all that is private contains "secret".
static char *log_of_a_visit(const char *level, const char *format)
{
    struct server *server = server_start("LAPSE_TOKEN=secret-token", "--log-format", format,
                                         text("--log-level=%s", level));
    assert_status(GET(server, "/keys/a?token=secret-token"), 401);
    assert_status(GET(server, "/keys/a", .headers = {"Authorization: Bearer secret-guess"}), 401);
    // Only HTTP/1 can carry these two.
    struct server in_http1 = *server;
    in_http1.speaks_http2 = false;
    assert_status(raw_exchange(&in_http1, raw_request("GET http://u:secret-token@localhost/stats")),
                  401);
    assert_status(raw_exchange(&in_http1, raw_request("GET /keys/\x1b[2J\"\\\xff")), 401);
    assert_status(GET(server, text("/keys/%s", text_repeat("\\", 5000))), 401);
    server->token = "secret-token";
    keys_store(server, "/keys/plain", "secret-value");
    assert_status(GET(server, "/keys/two%0Alines"), 400);
    assert_status(POST(server, "/batch/put", .body = "{\"secret-value\""), 400);
    server_stop(server);
    const char *log = server_log(server);
    CHECK(!strstr(log, "secret"), "the log gives something away:\n%s", log);
    return text("%s", log);
}

static void a_text_log_has_one_printable_line_for_each_request(void **state UNUSED)
{
    char *log = log_of_a_visit("debug", "text");
    assert_matches(log, " debug PUT /keys/plain 201 [0-9.]+ ms\n");
    assert_contains(log, "GET /keys/two%0Alines 400");
    assert_contains(log, "GET /keys/\\x1b[2J\"\\x5c\\xff 401");
    while (*log)
        assert_matches(strsep(&log, "\n"), "^" TIME " (debug|info|warn) [ -~]+$");
}

static void a_json_log_has_one_object_on_each_line(void **state UNUSED)
{
    char *log = log_of_a_visit("debug", "json");
    const char *messages = "";
    while (*log) {
        const cJSON *line = json_parse(strsep(&log, "\n"));
        assert_matches(json_string(line, "time"), "^" TIME "$");
        assert_matches(json_string(line, "level"), "^(debug|info|warn)$");
        messages = text("%s%s\n", messages, json_string(line, "message"));
    }
    assert_contains(messages, "listening on http://127.0.0.1:");
    assert_contains(messages, "GET /keys/\\x1b[2J\"\\x5c\\xff 401");
    assert_contains(messages, "stopping on SIGTERM\n");
}

static void at_the_usual_level_no_request_is_logged(void **state UNUSED)
{
    assert_null(strstr(log_of_a_visit("info", "text"), "/keys"));
}

static int log_pipe[2];

static void log_to_the_pipe(void)
{
    dup2(log_pipe[1], STDERR_FILENO);
}

static const char *read_log_pipe(void)
{
    char *bytes = scratch_alloc(64 * KIB);
    assert_true(raw_readable(log_pipe[0], PATIENCE_MS) && read(log_pipe[0], bytes, 64 * KIB) > 0);
    return bytes;
}

// Far more is logged than the pipe and the server's own queue hold.
static void overfill_log(const struct server *server)
{
    const char *path = text("/keys/%s", text_repeat("k", 500));
    for (int i = 0; i < 1500; i++)
        assert_status(GET(server, path), 404);
}

static void a_log_that_nobody_reads_holds_up_neither_requests_nor_a_stop(void **state UNUSED)
{
    struct server server = {.speaks_http2 = server_start()->speaks_http2};
    assert_return_code(pipe2(log_pipe, O_CLOEXEC), 0);
    server.process =
        process_start(server_command(WORDS("--log-level", "debug"), true), log_to_the_pipe);
    assert_int_equal(sscanf(strstr(read_log_pipe(), "http://"), "%127s", server.url), 1);
    overfill_log(&server);
    WAIT_UNTIL(GET(&server, "/healthz")->status == 200 &&
               strstr(read_log_pipe(), "log lines were dropped"));
    overfill_log(&server);
    http_disconnect();
    double asked_at = now_ms();
    server_stop(&server);
    assert_in_range(now_ms() - asked_at, 0, 5000);
    slow_close_all((int[]){log_pipe[0], log_pipe[1], server.process.output}, 3);
}

static double metric(const char *page, const char *name)
{
    const char *line = strstr(page, text("\nlapse_%s ", name));
    return line ? strtod(strchr(line, ' '), NULL) : -1;
}

static double requests(const char *page, const char *method, const char *route, int status)
{
    return metric(page, text("http_requests_total{method=\"%s\",route=\"%s\",status=\"%d\"}",
                             method, route, status));
}

static void metrics_count_by_route_and_status_across_workers(void **state UNUSED)
{
    struct server *server = server_launch(WORDS("--threads", "3"), NULL);
    int sockets[6];
    for (size_t i = 0; i < COUNT_OF(sockets); i++)
        sockets[i] = raw_open(server, raw_request(text("GET /keys/private%zu", i)));
    for (size_t i = 0; i < COUNT_OF(sockets); i++)
        assert_status(raw_reply(sockets[i]), 404);
    slow_close_all(sockets, COUNT_OF(sockets));
    keys_store(server, "/keys/private", "1");
    keys_store(server, "/keys/private", "2");
    assert_body(GET(server, "/keys/private"), "2");
    assert_true(keys_exist(server, "/keys/private"));
    assert_status(GET(server, "/private"), 404);
    keys_fill(server, "brief", 7, "1", "1ms");
    int polls = 0;
    const char *page;
    WAIT_UNTIL((polls++, page = GET(server, "/metrics")->body,
                metric(page, "connections") == 1 && metric(page, "expiry_lag_seconds_count") == 7));
    page = GET(server, "/metrics")->body;

    assert_int_equal(requests(page, "GET", "/keys/{key}", 404), 6);
    assert_int_equal(requests(page, "GET", "/keys/{key}", 200), 2);
    assert_int_equal(requests(page, "PUT", "/keys/{key}", 201), 1);
    assert_int_equal(requests(page, "PUT", "/keys/{key}", 204), 1);
    assert_int_equal(requests(page, "POST", "/batch/put", 200), 1);
    assert_int_equal(requests(page, "other", "other", 404), 1);
    assert_int_equal(metric(page, "http_request_duration_seconds_count"), 12 + polls);
    assert_int_equal(metric(page, "http_request_duration_seconds_bucket{le=\"+Inf\"}"), 12 + polls);
    assert_int_equal(metric(page, "hits_total"), 1);
    assert_int_equal(metric(page, "misses_total"), 6);
    assert_int_equal(metric(page, "puts_total"), 9);
    assert_int_equal(metric(page, "evictions_total{cause=\"ttl\"}"), 7);
    assert_int_equal(metric(page, "entries"), 1);
    assert_null(strstr(page, "private"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_text_log_has_one_printable_line_for_each_request),
        TEST(a_json_log_has_one_object_on_each_line),
        TEST(at_the_usual_level_no_request_is_logged),
        TEST(a_log_that_nobody_reads_holds_up_neither_requests_nor_a_stop),
        TEST(metrics_count_by_route_and_status_across_workers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
