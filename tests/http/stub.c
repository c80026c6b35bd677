// The server with a handler that does only what its path says, for test_parking.c. It takes the
// service's options. GET /stats counts the requests that are parked, and those that have finished.
#include "api/http1/http1.h"
#include "api/http2/http2.h"
#include "api/server/server.h"
#include "service/base/background.h"
#include "service/base/check.h"
#include "service/base/clock.h"
#include "service/base/signals.h"
#include "service/base/units.h"

static struct server *server;
static struct waitlist held, committing;
static struct background *committer;
static _Atomic size_t parked, finished;
static _Atomic bool is_released;

// Answers with the request's own query, which must have outlived any wait.
static void finish(struct request *request)
{
    CHECK(text_equals(request->query, text_of(request->query.data)));
    finished++;
    reply(request, 200, request->query);
}

static void count_as_parked(struct request *request)
{
    *(bool *)request->state = true;
    parked++;
}

static void wait(struct request *request)
{
    uint64_t delay;
    bool has_delay = units_parse_unsigned(request->query, &delay);
    waitlist_add(&held, request->waiter);
    request_wait(request, has_delay ? clock_now_ms() + delay : CLOCK_NEVER, finish);
    count_as_parked(request);
}

static void await(struct request *request)
{
    waitlist_add(&held, request->waiter);
    request_await(request, CLOCK_NEVER, finish);
    count_as_parked(request);
}

// As a write awaits the journal.
static void commit(struct request *request)
{
    waitlist_add(&committing, request->waiter);
    request_await(request, CLOCK_NEVER, finish);
}

static void work_until_released(struct request *request)
{
    while (!request_slice_is_over(request))
        continue;
    request_yield(request, is_released ? finish : work_until_released);
}

static void work(struct request *request)
{
    count_as_parked(request);
    work_until_released(request);
}

static void release(struct request *request)
{
    is_released = true;
    waitlist_wake_all(&held);
    reply(request, 204, TEXT(""));
}

static void wake_all(struct request *request)
{
    server_wake_all(server);
    reply(request, 204, TEXT(""));
}

static void stats(struct request *request)
{
    buffer_printf(&request->output, "{\"parked\":%zu,\"finished\":%zu,\"connections\":%zu}",
                  (size_t)parked, (size_t)finished, server_usage(server).connections);
    reply_output(request, 200, "application/json");
}

static void status(struct request *request)
{
    uint64_t number;
    CHECK(units_parse_unsigned(request->query, &number));
    reply(request, (unsigned)number, TEXT("body"));
}

static void problem(struct request *request)
{
    reply_problem_with(request, PROBLEM_OVERFLOW, "Too much.", "\"value\":%d,\"left\":%.1f", -7,
                       0.5);
}

static void begin(void *context, struct request *request)
{
    static const struct {
        const char *path;
        request_step *step;
    } routes[] = {{"/commit", commit},   {"/wait", wait},       {"/await", await},
                  {"/work", work},       {"/release", release}, {"/wake-all", wake_all},
                  {"/problem", problem}, {"/status", status}};
    (void)context;
    *(bool *)request->state = false;
    request_step *step = stats;
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        if (text_equals(request->path, text_of(routes[i].path)))
            step = routes[i].step;
    if (!request->status)
        request_skip_body(request, step);
}

static void end(void *context, struct request *request)
{
    (void)context;
    parked -= *(bool *)request->state;
}

static struct server_burden burden(void *context)
{
    (void)context;
    return (struct server_burden){0};
}

static bool keeps_removed_value(void *context, const struct request *request)
{
    (void)context;
    (void)request;
    return false;
}

static void turn_ended(void *context, unsigned worker)
{
    (void)context;
    (void)worker;
    if (committing.count)
        background_wake(committer);
}

static uint64_t commit_all(void *context)
{
    (void)context;
    waitlist_wake_all(&committing);
    return CLOCK_NEVER;
}

int main(int argc, char **argv)
{
    static struct config config;
    signals_disarm();
    signals_hold_stop();
    struct machine machine = machine_inspect();
    CHECK(config_parse(&config, argc, argv) && config_complete(&config, &machine));

    waitlist_init(&held);
    waitlist_init(&committing);
    committer = background_create("committer", commit_all, NULL);
    struct server_handler handler = {
        NULL, sizeof(bool), begin, end, burden, keeps_removed_value, .turn_ended = turn_ended};
    server = server_create(&config, &handler,
                           (struct server_protocols){&http1_transport, &http2_transport, NULL});
    CHECK(committer && server);
    background_start(committer);
    CHECK(server_start(server));
    signals_await_stop(NULL, NULL);
    server_stop(server);
    background_destroy(committer);
    server_destroy(server);
    config_free(&config);
}
