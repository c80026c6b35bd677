// POST /keys/{key}?lease=. A waiter just asks again whenever the lease ends or lapses, so the first
// to ask inherits it and the rest find the value.
#include "api/routes/routes.h"
#include "service/base/units.h"

#define LEASE_MAX_MS (60 * 60 * 1000ULL)

// Whoever got a lease from a service that is stopping could not fill it.
static void decide_whether_to_lease(struct request *request)
{
    struct call *call = call_of(request);
    bool may_lease = !request_is_stopping(request) && server_may_lease(call->api->server);
    call->task.leasing.lease.duration_ms = may_lease ? call->query.lease_ms : 0;
}

static void answer(struct request *request)
{
    const struct task *task = &call_of(request)->task;
    const struct leasing *leasing = &task->leasing;
    char token[UNITS_TEXT_MAX];
    if (leasing->lease.token) {
        token[units_format_hex(token, leasing->lease.token)] = '\0';
        reply_header(request, "X-Lease", token);
    }
    if (task->status == CACHE_OK)
        reply_value(request, 200, &leasing->item, leasing->item.value);
    else if (task->status == CACHE_LEASE_GRANTED)
        reply_problem(
            request, PROBLEM_NOT_FOUND,
            "No such key, and you hold its lease. PUT the value with this X-Lease header, "
            "or DELETE with it to give up.");
    else if (request_is_stopping(request))
        reply_problem(request, PROBLEM_STOPPING, "The service is stopping. Try again shortly.");
    else if (task->status == CACHE_NOT_FOUND)
        reply_problem(request, PROBLEM_OVERLOADED,
                      "Too many leases are held. Fill or give up leases, or make them shorter.");
    else if (task->status == CACHE_LEASE_BUSY)
        reply_problem(request, PROBLEM_WAIT_TIMEOUT,
                      "Another caller holds the lease and has not stored the value yet. Try again, "
                      "or give a longer wait.");
    else
        reply_failure(request, task->status);
}

void lease_get_or_wait(struct request *request)
{
    struct call *call = call_of(request);
    const struct query *query = &call->query;
    if (query->lease_ms > LEASE_MAX_MS) {
        reply_problem(request, PROBLEM_BAD_DURATION, "lease is not a duration from 1ms to 1h.");
        return;
    }
    struct task *task = call_new_task(request, TASK_LEASE);
    task->leasing = (struct leasing){.lease = {.key = call->name,
                                               .refreshes = query->given & QUERY(REFRESH),
                                               .refresh_ms = query->refresh_ms}};
    task->waits_until = call_waits_until(request, 2 * query->lease_ms);
    call->before_step = decide_whether_to_lease;
    call_run(request, answer);
}
