// Which connections must go, and when. The daemon's own timeout is not used, since any byte resets
// it: a client that sent one a second would never be cut off.
#include <linux/tcp.h>
#include <stdatomic.h>

#include "api/http/worker.h"
#include "service/base/clock.h"

// A transfer is slow once it has fallen behind PACE bytes a second. TCP moves in bursts, so it may
// get up to CREDIT_MS ahead. It has stalled when it moves less than PACE bytes in --timeout.
#define PACE (16 * KIB)
#define CREDIT_MS 2000
#define SAMPLE_MS 500

// A lingering connection is closed once it has sent nothing for this long.
#define LINGER_QUIET_MS 500
// A request that is on its way when the server starts to stop still gets its answer.
#define STOP_GRACE_MS 250

void connection_start_transfer(struct connection *connection)
{
    struct worker *worker = connection->worker;
    connection->exchange.keeps_pace_until = worker->now + SAMPLE_MS;
    connection->exchange.stalls_at = worker->now + worker->server->config->timeout_ms;
    connection_enter(connection, &worker->transferring);
}

static struct connection *first_of(const struct link *list)
{
    return list_is_empty(list) ? NULL : connection_at(list->next);
}

static struct connection *least_missed(struct worker *worker)
{
    struct connection *idle = first_of(&worker->idle);
    if (idle && (!worker->slow_count || idle->since + IDLE_BEFORE_SLOW_MS <= worker->now))
        return idle;
    LIST_EACH (link, &worker->transferring)
        if (connection_at(link)->is_slow)
            return connection_at(link);
    return first_of(&worker->lingering)  ?: first_of(&worker->waiting) ?: first_of(&worker->transferring) ?: first_of(&worker->working);
}

void connections_make_way(struct worker *worker)
{
    struct connection *connection = least_missed(worker);
    if (connection)
        (connection->is_slow ? connection_reset : connection_drop)(connection);
}

// The daemon does not say how much of a reply has gone, so the kernel is asked.
static uint64_t bytes_acknowledged(const struct connection *connection)
{
    struct tcp_info info = {0};
    getsockopt(connection->watch.fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return info.tcpi_bytes_acked;
}

static void sample_pace(struct connection *connection)
{
    struct worker *worker = connection->worker;
    struct exchange *exchange = &connection->exchange;
    uint64_t total = exchange->bytes_moved + bytes_acknowledged(connection);
    uint64_t earned_ms = (total - exchange->bytes_sampled) * 1000 / PACE;
    uint64_t from = MAX(exchange->keeps_pace_until, connection->since);
    exchange->keeps_pace_until = MIN(from + earned_ms, worker->now + CREDIT_MS);
    exchange->bytes_sampled = total;
    if (total >= exchange->bytes_at_progress + PACE) {
        exchange->bytes_at_progress = total;
        exchange->stalls_at = worker->now + worker->server->config->timeout_ms;
    }
    connection_mark_slow(connection, exchange->keeps_pace_until < worker->now);
    connection_enter(connection, &worker->transferring);

    // A Unix socket has no such count, so its reply gets the time that it would take at PACE.
    uint64_t unseen_ms = connection->is_on_unix_socket ? exchange->reply_length * 1000 / PACE : 0;
    bool is_shed = budget_sheds(connection);
    worker->server->dropped += is_shed;
    if (is_shed || worker->now >= exchange->stalls_at + unseen_ms)
        connection_reset(connection);
}

// The slow ones go first. If that is not enough, the next turn takes the rest.
static void shed_readers_of_removed_values(struct worker *worker)
{
    bool any_is_slow = false;
    LIST_EACH (link, &worker->transferring)
        any_is_slow |= connection_at(link)->is_slow && budget_is_pinned_by(connection_at(link));
    LIST_EACH (link, &worker->transferring) {
        struct connection *connection = connection_at(link);
        if (connection->is_slow == any_is_slow && budget_is_pinned_by(connection)) {
            worker->server->dropped++;
            connection_reset(connection);
        }
    }
}

// Acts on each connection that has been in the list for `period`. Returns when the next will have.
static uint64_t sweep(struct worker *worker, struct link *list, uint64_t period,
                      void (*act)(struct connection *))
{
    for (struct connection *first; (first = first_of(list)); act(first))
        if (first->since + period > worker->now)
            return first->since + period;
    return CLOCK_NEVER;
}

uint64_t connections_sweep(struct worker *worker)
{
    if (budget_is_overrun(worker))
        shed_readers_of_removed_values(worker);
    uint64_t grace_ends = worker->stop_seen_at ? worker->stop_seen_at + STOP_GRACE_MS : CLOCK_NEVER;
    bool in_grace = worker->now < grace_ends;
    uint64_t idle = sweep(worker, &worker->idle, in_grace ? worker->server->config->timeout_ms : 0,
                          connection_drop);
    uint64_t lingering = sweep(worker, &worker->lingering, LINGER_QUIET_MS, connection_drop);
    uint64_t transferring = sweep(worker, &worker->transferring, SAMPLE_MS, sample_pace);

    const struct connection *idlest = first_of(&worker->idle);
    atomic_store_explicit(&worker->idle_since, idlest ? idlest->since : CLOCK_NEVER,
                          memory_order_relaxed);
    return MIN(MIN(idle, in_grace ? grace_ends : CLOCK_NEVER), MIN(lingering, transferring));
}
