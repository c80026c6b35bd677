// Fails each allocation of a request in turn, the libraries' too, once alone and once
// with all that follow it. The answer must be right, or else nothing may have changed, after a
// 503 or no answer; and the service must then work.
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/fault/allocator.h"
#include "tests/support/support.h"

#define BEFORE "7"
#define GONE ""

struct example {
    const char *line, *body; // a body with a CRLF in it is made of chunks
    int status;
    const char *reply_has;
    const char *after; // the value of the key "k", which was BEFORE; NULL if it stays
};

static struct server *server;
static struct allocation_plan *plan;

static void start(void)
{
    const char *path = scratch_file("");
    int file = open(path, O_RDWR | O_CLOEXEC);
    CHECK(file >= 0 && ftruncate(file, sizeof *plan) == 0, "cannot make %s", path);
    plan = mmap(NULL, sizeof *plan, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    server = server_start(text("%s=%s", ALLOCATION_PLAN_VARIABLE, path), "--threads", "1");
}

static const char *request_text(const struct example *example)
{
    const char *body = example->body ? example->body : "";
    const char *framing = strstr(body, "\r\n") ? "Transfer-Encoding: chunked"
                                               : text("Content-Length: %zu", strlen(body));
    return text("%s HTTP/1.1\r\nHost: localhost\r\n%s\r\n\r\n%s", example->line, framing, body);
}

static const char *value_now(void)
{
    const struct reply *reply = GET(server, "/keys/k");
    return reply->status == 404 ? GONE : assert_status(reply, 200)->body;
}

// A reply that is short of memory may close the connection.
static size_t count_headers(const struct reply *reply)
{
    const char *string = reply->head;
    size_t count = !reply_header(reply, "Connection");
    while ((string = strchr(string, '\n')) && *string++)
        count++;
    return count;
}

// False once `nth` is past the request's last allocation. `whole` is the undisturbed reply.
static bool survives(const struct example *example, long nth, bool persists,
                     const struct reply **whole)
{
    assert_status(DELETE(server, "/keys?all=true"), 200);
    assert_status(PUT(server, "/keys/k", .body = BEFORE), 201);
    allocation_fail_at(plan, nth, persists);
    double sent_at = now_ms();
    const struct reply *reply = raw_exchange(server, request_text(example));
    bool met_failure = allocation_stop_failing(plan);

    const char *trial =
        text("%s, failing allocation %ld%s", example->line, nth, persists ? " and the rest" : "");
    CHECK(now_ms() - sent_at < PATIENCE_MS, "%s: no reply, and not closed", trial);
    CHECK(!process_ended(&server->process), "%s: it died:\n%s", trial, server_log(server));
    const char *value = value_now();
    bool is_untouched = strcmp(value, BEFORE) == 0;
    bool is_done = strcmp(value, example->after ? example->after : BEFORE) == 0;
    if (met_failure && reply->status == 0) {
        CHECK(is_untouched, "%s: no reply, yet the value became \"%s\"", trial, value);
    } else if (met_failure && reply->status == 503) {
        assert_problem(reply, 503, "out_of_memory");
        CHECK(is_untouched, "%s: refused, yet the value became \"%s\"", trial, value);
    } else {
        *whole = *whole ? *whole : reply;
        CHECK(reply->status == example->status && strstr(reply->body, example->reply_has) &&
                  is_done && count_headers(reply) == count_headers(*whole) &&
                  !reply_json(reply) == !reply_json(*whole),
              "%s: the value is \"%s\" after\n%s%.300s", trial, value, reply->head, reply->body);
    }
    return met_failure;
}

static void fail_each(const struct example *examples, size_t count)
{
    start();
    for (const struct example *example = examples; example < examples + count; example++) {
        const struct reply *whole = NULL;
        survives(example, 0, false, &whole);
        for (int persists = 0; persists <= 1; persists++) {
            long nth = 1;
            while (survives(example, nth, persists, &whole))
                nth++;
            CHECK(nth > 3, "%s: the allocator is not in use", example->line);
        }
    }

    // Nothing stays counted against the limits. One connection is this one.
    assert_status(DELETE(server, "/keys?all=true"), 200);
    WAIT_UNTIL(stats_number(server, "connections") == 1);
    WAIT_UNTIL(stats_number(server, "events.subscribers") == 0);
    assert_int_equal(stats_number(server, "bytes"), 0);
    assert_int_equal(stats_number(server, "overload.bytes"), 0);
}

static void one_key(void **state UNUSED)
{
    static const struct example examples[] = {
        {"GET /keys/k", NULL, 200, BEFORE, NULL},
        {"GET /keys/absent", NULL, 404, "not_found", NULL},
        {"PUT /keys/k?ttl=1h&idle=1h", "new", 204, "", "new"},
        {"PUT /keys/k", "1\r\nn\r\n2\r\new\r\n0\r\n\r\n", 204, "", "new"},
        {"PUT /keys/other?ttl=1h", "new", 201, "", NULL},
        {"PUT /keys/k?tll=5", "new", 400, "unknown_parameter", NULL},
        {"PATCH /keys/k?idle=1h", NULL, 204, "", NULL},
        {"POST /keys/k?incr=1", NULL, 200, "8", "8"},
        {"POST /keys/absent?lease=1m", NULL, 404, "not_found", NULL},
        {"DELETE /keys/k", NULL, 204, "", GONE},
        {"DELETE /keys/k?return=value", NULL, 200, BEFORE, GONE},
    };
    fail_each(examples, COUNT_OF(examples));
}

static void many_keys(void **state UNUSED)
{
    static const struct example examples[] = {
        {"POST /batch/get", "{\"keys\":[\"absent\",\"k\"]}", 200,
         "[null,{\"key\":\"k\",\"value\":\"7\"", NULL},
        {"POST /batch/put", "{\"entries\":[{\"key\":\"k\",\"value\":\"new\",\"ttl\":60}]}", 200,
         "\"stored\":1", "new"},
        {"POST /batch/delete", "{\"keys\":[\"k\"]}", 200, "\"deleted\":1", GONE},
        {"GET /keys", NULL, 200, "{\"key\":\"k\",\"size\":1}", NULL},
        {"DELETE /keys?prefix=k", NULL, 200, "\"deleted\":1", GONE},
    };
    fail_each(examples, COUNT_OF(examples));
}

static void operations(void **state UNUSED)
{
    static const struct example examples[] = {
        {"GET /events?values=true", NULL, 200, "", NULL},
        {"GET /stats", NULL, 200, "\"version\"", NULL},
        {"GET /metrics", NULL, 200, "lapse_expiry_lag_seconds_count", NULL},
        {"GET /monitors", NULL, 200, "\"clear_factor\"", NULL},
        {"GET /monitors/ttl", NULL, 200, "\"running\"", NULL},
        {"POST /monitors/ttl/stop", NULL, 200, "false", NULL},
        {"POST /monitors/ttl/start", NULL, 200, "true", NULL},
        {"POST /monitors/capacity/run", NULL, 200, "\"evicted\"", NULL},
        {"GET /healthz", NULL, 200, "ok", NULL},
        {"GET /readyz", NULL, 200, "ready", NULL},
        {"GET /openapi.yaml", NULL, 200, "openapi:", NULL},
        {"GET /", NULL, 200, "</html>", NULL},
        {"GET /dashboard/icon.svg", NULL, 200, "</svg>", NULL},
        {"PUT /stats", NULL, 405, "method_not_allowed", NULL},
    };
    fail_each(examples, COUNT_OF(examples));
}

// The connection that asks for /stats is older than theirs, and stays open.
static void subscribers_that_have_left_keep_no_memory(void **state UNUSED)
{
    enum {
        SUBSCRIBERS = 50
    };
    start();
    long blocks = plan->blocks;
    for (int i = 0; i < SUBSCRIBERS; i++) {
        assert_status(raw_exchange(server, raw_request("GET /events")), 200);
        struct stream *waiting = stream_open(server, "/events");
        assert_event(waiting, "ready");
        stream_close(waiting);
    }
    WAIT_UNTIL(stats_number(server, "connections") == 1);
    WAIT_UNTIL(plan->blocks < blocks + SUBSCRIBERS);
}

int main(void)
{
    const char *binary = getenv("LAPSE_BINARY");
    setenv("LAPSE_BINARY", text("%s-failing", binary ? binary : "build/lapse"), 1);
    const struct CMUnitTest tests[] = {TEST(one_key), TEST(many_keys), TEST(operations),
                                       TEST(subscribers_that_have_left_keep_no_memory)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
