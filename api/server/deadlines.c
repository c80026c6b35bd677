#include "api/server/deadlines.h"

#include <stdatomic.h>

#include "service/base/clock.h"

// A lingering connection is closed once it has sent nothing for this long.
#define LINGER_QUIET_MS 500
// Nothing holds small uploads back, and thousands can stall long before one is found slow. So when
// they overfill the budget, silence is enough to be shed, and less of it once they are far over.
#define SILENT_MS 250
#define SILENT_WHEN_FAR_OVER_MS 20

static uint64_t drop_those_older_than(struct link *list, uint64_t age, uint64_t now)
{
    for (struct connection *first; (first = connections_first(list)); connection_drop(first))
        if (first->since + age > now)
            return first->since + age;
    return CLOCK_NEVER;
}

uint64_t deadlines_sweep_connections(struct connections *connections, uint64_t idle_ms)
{
    uint64_t now = connections->loop->now;
    uint64_t idle_due = drop_those_older_than(&connections->idle, idle_ms, now);
    uint64_t lingering_due = drop_those_older_than(&connections->lingering, LINGER_QUIET_MS, now);
    const struct connection *idlest = connections_first(&connections->idle);
    atomic_store_explicit(&connections->idle_since, idlest ? idlest->since : CLOCK_NEVER,
                          memory_order_relaxed);
    return MIN(idle_due, lingering_due);
}

static void shed(struct exchange *exchange)
{
    exchange->home->account.budget->dropped++;
    exchange->connection->transport->cancel(exchange);
}

static bool keeps_large_removed_value(const struct exchange *exchange)
{
    const struct server_handler *handler = exchange->home->handler;
    return exchange->reply.body.length > BUDGET_SMALL_SHARE &&
           handler->keeps_removed_value(handler->context, &exchange->request);
}

static bool is_worth_shedding(const struct exchange *exchange)
{
    const struct budget *budget = exchange->home->account.budget;
    size_t share = exchange->share.bytes;
    return (share > BUDGET_SMALL_SHARE || (share && budget_has_many_small_shares(budget)) ||
            keeps_large_removed_value(exchange)) &&
           budget_is_short(budget, exchange->home->loop->now);
}

static void sample(struct exchange *exchange)
{
    struct exchanges *home = exchange->home;
    const struct transport *transport = exchange->connection->transport;
    if (transport->measure)
        transport->measure(exchange);
    pace_sample(&exchange->pace, home->loop->now);
    exchange_mark_slow(exchange, pace_is_slow(&exchange->pace));
    list_move_to_end(&home->transferring, &exchange->link);
    if (exchange->is_slow && is_worth_shedding(exchange))
        shed(exchange);
    else if (pace_has_stalled(&exchange->pace, home->config->timeout_ms))
        transport->cancel(exchange);
}

static uint64_t sample_transfers(struct exchanges *exchanges)
{
    for (struct exchange *first; (first = exchanges_first(&exchanges->transferring)); sample(first))
        if (first->pace.sampled_at + PACE_SAMPLE_MS > exchanges->loop->now)
            return first->pace.sampled_at + PACE_SAMPLE_MS;
    return CLOCK_NEVER;
}

static uint64_t shed_silent_uploads(struct exchanges *exchanges)
{
    struct budget *budget = exchanges->account.budget;
    while (!list_is_empty(&exchanges->small_uploads) && budget_has_many_small_shares(budget)) {
        size_t used = budget_used(budget);
        if (used <= budget->limit)
            break;
        struct exchange *first =
            CONTAINER_OF(exchanges->small_uploads.next, struct exchange, upload.link);
        bool is_far_over = used > budget->limit + budget->limit / 4;
        uint64_t due = first->upload.heard_at + (is_far_over ? SILENT_WHEN_FAR_OVER_MS : SILENT_MS);
        if (due > exchanges->loop->now)
            return due;
        // Its memory goes now, so that the next look at the budget does not shed another for it.
        buffer_free(&first->request.body);
        exchange_set_share(first, 0);
        budget_publish(&exchanges->account, true);
        shed(first);
    }
    return CLOCK_NEVER;
}

uint64_t deadlines_sweep_transfers(struct exchanges *exchanges)
{
    uint64_t silence_due = shed_silent_uploads(exchanges);
    uint64_t sample_due = sample_transfers(exchanges);
    return MIN(silence_due, sample_due);
}

void deadlines_shed_readers(struct exchanges *exchanges)
{
    bool any_is_slow = false;
    LIST_EACH (link, &exchanges->transferring)
        any_is_slow |= exchange_at(link)->is_slow && keeps_large_removed_value(exchange_at(link));
    // Set apart first, since cutting one off can take others of its connection out of the list.
    struct link doomed;
    list_init(&doomed);
    LIST_EACH (link, &exchanges->transferring)
        if (exchange_at(link)->is_slow == any_is_slow &&
            keeps_large_removed_value(exchange_at(link)))
            list_move_to_end(&doomed, link);
    while (!list_is_empty(&doomed))
        shed(exchange_at(doomed.next));
}

static struct connection *first_client_in(const struct link *list, bool must_be_slow)
{
    LIST_EACH (link, list) {
        const struct exchange *exchange = exchange_at(link);
        if (!exchange->is_deserted && (exchange->is_slow || !must_be_slow))
            return exchange->connection;
    }
    return NULL;
}

void deadlines_make_way(struct connections *connections, struct exchanges *exchanges)
{
    struct connection *idle = connections_first(&connections->idle);
    bool is_long_idle = idle && idle->since + IDLE_BEFORE_SLOW_MS <= connections->loop->now;
    if (exchanges->slow_count && !is_long_idle) {
        connection_reset(first_client_in(&exchanges->transferring, true));
        return;
    }
    struct connection *least_missed = idle ?: connections_first(&connections->lingering);
    const struct link *lists[] = {&exchanges->waiting, &exchanges->transferring,
                                  &exchanges->complete, &exchanges->yielding};
    for (size_t i = 0; !least_missed && i < COUNT_OF(lists); i++)
        least_missed = first_client_in(lists[i], false);
    least_missed = least_missed ?: connections_first(&connections->busy);
    if (least_missed)
        connection_drop(least_missed);
}
