// /monitors
#include "api/routes/routes.h"

// NULL when the path names none; then the request has its reply.
static struct monitor *named_monitor(struct request *request)
{
    const struct call *call = call_of(request);
    struct monitor *monitors[] = {call->api->ttl.monitor, call->api->capacity.monitor};
    for (size_t i = 0; i < COUNT_OF(monitors); i++)
        if (text_matches(call->name, text_of(monitor_name(monitors[i]))))
            return monitors[i];
    reply_problem(request, PROBLEM_NO_ROUTE,
                  "There is no monitor \"%.*s\". The monitors are ttl and capacity.",
                  TEXT_SHOWN(call->name));
    return NULL;
}

static void reply_monitor(struct request *request, const struct monitor *monitor,
                          const struct monitor_pass *pass)
{
    reply_stats(request, "monitors", monitor_name(monitor), pass);
}

void monitors_list(struct request *request)
{
    reply_stats(request, "monitors", NULL, NULL);
}

void monitors_get(struct request *request)
{
    const struct monitor *monitor = named_monitor(request);
    if (monitor)
        reply_monitor(request, monitor, NULL);
}

void monitors_stop(struct request *request)
{
    struct monitor *monitor = named_monitor(request);
    if (monitor) {
        monitor_stop(monitor);
        reply_monitor(request, monitor, NULL);
    }
}

static void continue_pass(struct request *request)
{
    struct call *call = call_of(request);
    while (monitor_process(named_monitor(request), &call->pass.totals)) {
        if (request_slice_is_over(request)) {
            request_yield(request, continue_pass);
            return;
        }
    }
    call->pass.next(request);
}

static void make_pass(struct request *request, request_step *next)
{
    call_of(request)->pass.totals = (struct monitor_pass){0};
    call_of(request)->pass.next = next;
    continue_pass(request);
}

static void report_pass(struct request *request)
{
    reply_monitor(request, named_monitor(request), &call_of(request)->pass.totals);
}

void monitors_run(struct request *request)
{
    if (named_monitor(request))
        make_pass(request, report_pass);
}

static void start(struct request *request)
{
    monitor_start(named_monitor(request));
    monitors_get(request);
}

void monitors_start(struct request *request)
{
    const struct api *api = call_of(request)->api;
    const struct monitor *monitor = named_monitor(request);
    size_t max_entries = api->config->max_entries;
    // The size is within the limit by the time that the monitor is said to be running.
    if (monitor == api->capacity.monitor && max_entries &&
        cache_usage(api->cache).size > max_entries)
        make_pass(request, start);
    else if (monitor)
        start(request);
}
