// POST /keys/{key}?incr= and ?rate=
#include <inttypes.h>

#include "api/json/writer.h"
#include "api/routes/routes.h"
#include "service/base/units.h"

static void answer_increment(struct request *request)
{
    const struct task *task = &call_of(request)->task;
    const struct cache_outcome *outcome = &task->writing.outcome;
    if (task->status == CACHE_OUT_OF_RANGE) {
        reply_problem_with(request, PROBLEM_OUT_OF_RANGE,
                           "The sum would pass min or max, so the value is unchanged.",
                           "\"value\":%" PRId64, outcome->number);
    } else if (write_succeeded(request)) {
        char digits[UNITS_TEXT_MAX];
        struct item_headers room;
        buffer_append(&request->output,
                      (struct text){digits, units_format_signed(digits, outcome->number)});
        reply_add_etag(request, outcome->item.stamp, &room);
        reply_add_ttl(request, outcome->item.settings.ttl_ms, &room);
        reply_json(request);
    }
}

void counter_increment(struct request *request)
{
    const struct query *query = &call_of(request)->query;
    struct counting counting = {query->incr, query->given & QUERY(MIN) ? query->min : INT64_MIN,
                                query->given & QUERY(MAX) ? query->max : INT64_MAX};
    if (query->wishes.ttl_ms == TTL_KEEP) {
        reply_problem(request, PROBLEM_BAD_PARAMETER,
                      "incr keeps the expiry anyway. Give the ttl for a new counter, or none.");
    } else if (counting.least > counting.most) {
        reply_problem(request, PROBLEM_BAD_PARAMETER, "min is above max, so no sum could fit.");
    } else {
        write_prepare(request, CACHE_INCREMENT, KEEP_DEADLINE | KEEP_IDLE | KEEP_PIN | KEEP_QUEUE)
            ->counting = counting;
        write_run(request, answer_increment);
    }
}

static void refuse_limited(struct request *request, const struct cache_outcome *outcome)
{
    uint64_t wait_ms = howmany(outcome->retry_after_us, 1000);
    char whole[UNITS_TEXT_MAX], exact[UNITS_TEXT_MAX];
    whole[units_format_unsigned(whole, howmany(wait_ms, 1000))] = '\0';
    exact[units_format_seconds(exact, wait_ms)] = '\0';
    reply_header(request, "Retry-After", whole);
    reply_problem_with(request, PROBLEM_RATE_LIMITED, "The rate is used up for now.",
                       "\"remaining\":%" PRId64 ",\"retry_after\":%s", outcome->number, exact);
}

static void answer_limit(struct request *request)
{
    const struct task *task = &call_of(request)->task;
    const struct cache_outcome *outcome = &task->writing.outcome;
    if (task->status == CACHE_RATE_LIMITED) {
        refuse_limited(request, outcome);
    } else if (write_succeeded(request)) {
        struct buffer *out = &request->output;
        buffer_append(out, TEXT("{\"remaining\":"));
        json_unsigned(out, (uint64_t)outcome->number);
        buffer_append(out, TEXT(",\"reset\":"));
        json_seconds(out, howmany(outcome->reset_us, 1000));
        buffer_append(out, TEXT("}\n"));
        reply_json(request);
    }
}

void counter_limit(struct request *request)
{
    const struct query *query = &call_of(request)->query;
    struct rate rate = {
        .count = (uint32_t)query->rate.count,
        .burst = (uint32_t)(query->burst ?: query->rate.count),
        .cost = (uint32_t)(query->given & QUERY(COST) ? query->cost : 1),
        .period_ms = query->rate.period_ms,
    };
    if (rate.cost > rate.burst) {
        reply_problem(request, PROBLEM_BAD_PARAMETER,
                      "cost is over the burst of %" PRIu32 ", so it could never be admitted.",
                      rate.burst);
    } else if ((double)rate.period_ms * rate.burst / rate.count > (double)DURATION_MAX_MS) {
        reply_problem(
            request, PROBLEM_BAD_PARAMETER,
            "At this rate the burst takes over 10 years to come back. Give a smaller one.");
    } else {
        write_prepare(request, CACHE_LIMIT, KEEP_PIN | KEEP_QUEUE)->rate = rate;
        write_run(request, answer_limit);
    }
}
