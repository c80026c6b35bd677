// POST /keys/{key}?lease=. A waiter just asks again whenever the lease ends or lapses, so the first
// to ask inherits it and the rest find the value.
#include "api/routes/routes.h"
#include "service/base/clock.h"
#include "service/base/units.h"

static void grant(struct request *request, uint64_t token)
{
    char text[UNITS_TEXT_MAX];
    text[units_format_hex(text, token)] = '\0';
    reply_header(request, "X-Lease", text);
    reply_problem(request, PROBLEM_NOT_FOUND,
                  "No such key, and you hold its lease. PUT the value with this X-Lease header, or "
                  "DELETE with it to give up.");
}

static request_step ask;

// Only the first look tells which list to join, so that one is followed by another at once.
static void wait_for(struct request *request, const struct cache_lease *lease)
{
    struct call *call = call_of(request);
    uint64_t until = call->lease.waiters ? MIN(lease->deadline, call->lease.waits_until) : 0;
    call->lease.waiters = &call->api->lease_waiters[lease->key_hash % LEASE_WAITLISTS];
    request_wait(request, until, ask);
}

static void ask(struct request *request)
{
    const struct call *call = call_of(request);
    if (call->lease.waiters)
        waitlist_add(call->lease.waiters, request->waiter);
    // Whoever got a lease from a service that is stopping could not fill it.
    bool is_stopping = request_is_stopping(request);
    bool may_lease = !is_stopping && server_may_lease(call->api->server);
    struct cache_item item;
    struct cache_lease lease;
    enum cache_status status =
        cache_get_or_lease(call->api->cache, call->name,
                           may_lease ? call->query.numbers[PARAMETER_LEASE] : 0, &item, &lease);
    if (status == CACHE_OK)
        reply_item(request, 200, &item);
    else if (status == CACHE_LEASE_GRANTED)
        grant(request, lease.token);
    else if (is_stopping)
        reply_problem(request, PROBLEM_STOPPING, "The service is stopping. Try again shortly.");
    else if (status == CACHE_NOT_FOUND)
        reply_problem(request, PROBLEM_OVERLOADED,
                      "Too many leases are held. Fill or give up leases, or make them shorter.");
    else if (status != CACHE_LEASE_BUSY)
        reply_cache_failure(request, status);
    else if (clock_now_ms() >= call->lease.waits_until)
        reply_problem(request, PROBLEM_WAIT_TIMEOUT,
                      "Another caller holds the lease and has not stored the value yet. Try again, "
                      "or give a longer wait.");
    else
        wait_for(request, &lease);
}

void lease_get_or_wait(struct request *request)
{
    struct call *call = call_of(request);
    const struct query *query = &call->query;
    uint64_t wait_ms = query->given & QUERY(WAIT) ? query->numbers[PARAMETER_WAIT]
                                                  : 2 * query->numbers[PARAMETER_LEASE];
    // Rounded up, so that no wait is shorter than asked.
    call->lease.waits_until = wait_ms ? clock_now_ms() + 1 + wait_ms : 0;
    call->lease.waiters = NULL;
    ask(request);
}
