// What a step calls to park its request. These only note the wish, and flow.c acts on it once the
// step has returned.
#include "api/server/exchange.h"
#include "service/base/clock.h"

#define SLICE_US 200
// Long enough for a transfer that has just stalled to be found slow, and shed.
#define PATIENCE_MS 3500
// Removed values and small shares go with no wake-up, so a request also looks for itself.
#define LOOK_AGAIN_MS 50

static void park(struct request *request, enum parking kind, uint64_t until, request_step *next)
{
    struct exchange *exchange = exchange_of(request);
    exchange->parked.kind = kind;
    exchange->parked.until = until;
    exchange->parked.next = next;
}

void request_wait(struct request *request, uint64_t until_ms, request_step *next)
{
    park(request, PARKED_FOR_OTHERS, until_ms, next);
}

void request_await(struct request *request, uint64_t until_ms, request_step *next)
{
    park(request, PARKED_FOR_WORK, until_ms, next);
}

void request_yield(struct request *request, request_step *next)
{
    park(request, PARKED_FOR_SLICE, CLOCK_NEVER, next);
}

bool request_slice_is_over(struct request *request)
{
    struct exchanges *home = exchange_of(request)->home;
    uint64_t now = clock_now_us();
    if (!home->slice_ends_us)
        home->slice_ends_us = now + SLICE_US;
    return now >= home->slice_ends_us;
}

bool request_try_reserve(struct request *request, size_t bytes)
{
    struct exchange *exchange = exchange_of(request);
    return budget_try(&exchange->home->account, &exchange->share, bytes, exchange->home->loop->now);
}

bool request_reserve(struct request *request, size_t bytes, request_step *retry)
{
    struct exchange *exchange = exchange_of(request);
    struct budget *budget = exchange->home->account.budget;
    uint64_t now = exchange->home->loop->now;
    if (request_try_reserve(request, bytes)) {
        exchange->gives_up_at = 0;
        return true;
    }
    if (!exchange->gives_up_at)
        exchange->gives_up_at = now + PATIENCE_MS;
    if (now < exchange->gives_up_at && !request_is_stopping(request)) {
        waitlist_add(&budget->waiters, request->waiter);
        park(request, PARKED_FOR_ROOM, now + LOOK_AGAIN_MS, retry);
        return false;
    }
    budget->refused++;
    return reply_problem(request, PROBLEM_OVERLOADED,
                         "Transfers in progress fill their budget of %zu bytes. Try again shortly.",
                         budget->limit);
}
