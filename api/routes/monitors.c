// /monitors
#include "api/routes/routes.h"

static const char *const monitor_names[MONITORS] = {"ttl", "capacity"};

// On false the path names none, and the request has its reply.
static bool find_monitor(struct request *request)
{
    struct call *call = call_of(request);
    call->monitoring = (struct monitoring){0};
    for (enum monitor_name *name = &call->monitoring.name; *name < MONITORS; ++*name)
        if (text_matches(call->name, text_of(monitor_names[*name])))
            return true;
    return reply_problem(request, PROBLEM_NO_ROUTE,
                         "There is no monitor \"%.*s\". The monitors are ttl and capacity.",
                         TEXT_SHOWN(call->name));
}

static void show_all(struct request *request)
{
    reply_stats(request, "monitors", NULL, NULL);
}

static void show_one(struct request *request)
{
    const struct monitoring *monitoring = &call_of(request)->monitoring;
    reply_stats(request, "monitors", monitor_names[monitoring->name],
                monitoring->order == MONITOR_RUN ? &monitoring->pass : NULL);
}

void monitors_list(struct request *request)
{
    stats_take(request, show_all);
}

void monitors_get(struct request *request)
{
    if (find_monitor(request))
        stats_take(request, show_one);
}

static void after_order(struct request *request)
{
    struct call *call = call_of(request);
    call->monitoring = call->task.monitoring;
    if (call->task.status == CACHE_OK)
        stats_take(request, show_one);
    else
        reply_failure(request, call->task.status);
}

static void give_order(struct request *request, enum monitor_order order)
{
    if (!find_monitor(request))
        return;
    call_new_task(request, TASK_MONITOR)->monitoring =
        (struct monitoring){.name = call_of(request)->monitoring.name, .order = order};
    call_run(request, after_order);
}

void monitors_start(struct request *request)
{
    give_order(request, MONITOR_START);
}

void monitors_stop(struct request *request)
{
    give_order(request, MONITOR_STOP);
}

void monitors_run(struct request *request)
{
    give_order(request, MONITOR_RUN);
}
