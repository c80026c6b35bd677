// The overload budget: memory that clients make the process hold beside the cache's own. It covers
// uploads, batch work, replies being sent, removed values that still have readers, and leases.
//
// A request that finds it full waits. Meanwhile the workers drop the slow transfers that hold a
// part of it. If that frees too little in time, the answer is 503.
#include <stdatomic.h>

#include "api/http/worker.h"

// Less than this is part of what a connection costs anyway, so small requests always go on.
#define FREE_BYTES (32 * KIB)
// Long enough for a transfer that has just stalled to be found slow.
#define PATIENCE_MS 3500
// Removed values are released with no signal, so a waiting request also looks for itself.
#define LOOK_AGAIN_MS 50
#define WANTED_FOR_MS 1000
#define ALARM_EVERY_MS 5
// Leases last long, so they may fill only an eighth. A request that finds others using no more than
// that may go over the limit, so that the largest value and the largest batch always have room.
#define SMALL_PART 8

size_t budget_used(const struct server *server)
{
    struct cache_usage usage = cache_usage(server->cache);
    return server->budget_reserved + usage.pinned_bytes + usage.lease_bytes;
}

bool server_may_lease(const struct server *server)
{
    return cache_usage(server->cache).lease_bytes < server->budget_limit / SMALL_PART;
}

static bool is_wanted(const struct connection *connection)
{
    return connection->worker->now < connection->worker->server->budget_wanted_until;
}

void budget_set(struct connection *connection, size_t bytes)
{
    struct server *server = connection->worker->server;
    size_t before = connection->exchange.reserved, after = bytes > FREE_BYTES ? bytes : 0;
    size_t small = bytes - after;
    if (small != connection->exchange.small_body_bytes) {
        server->small_body_bytes += small - connection->exchange.small_body_bytes;
        connection->exchange.small_body_bytes = small;
    }
    if (after == before)
        return;
    server->budget_reserved += after - before;
    connection->exchange.reserved = after;
    if (after < before && server->budget_overdrawn_by == connection)
        server->budget_overdrawn_by = NULL;
    if (after < before && is_wanted(connection))
        server_signal(server, TOPIC_BUDGET);
}

// Requests that hold a part and need more, such as chunked uploads, could all wait for each other.
// So one of them at a time may go over the limit.
static bool may_overdraw(struct connection *connection, size_t others)
{
    struct server *server = connection->worker->server;
    struct connection *holder = NULL;
    return connection->exchange.reserved && others <= server->budget_limit &&
           (atomic_compare_exchange_strong(&server->budget_overdrawn_by, &holder, connection) ||
            holder == connection);
}

static bool try_reserve(struct connection *connection, size_t bytes)
{
    struct server *server = connection->worker->server;
    size_t own = connection->exchange.reserved;
    if (bytes <= MAX(own, FREE_BYTES)) {
        budget_set(connection, bytes);
        return true;
    }
    struct cache_usage usage = cache_usage(server->cache);
    size_t reserved = server->budget_reserved;
    do {
        size_t others = reserved - own + usage.pinned_bytes;
        if (others + usage.lease_bytes + bytes > server->budget_limit &&
            others > server->budget_limit / SMALL_PART && !may_overdraw(connection, others))
            return false;
    } while (
        !atomic_compare_exchange_weak(&server->budget_reserved, &reserved, reserved - own + bytes));
    connection->exchange.reserved = bytes;
    return true;
}

static void give_up(struct request *request)
{
    struct server *server = connection_of(request)->worker->server;
    server->refused++;
    reply_problem(request, PROBLEM_OVERLOADED,
                  "Large transfers in progress fill their budget of %zu bytes. Try again shortly.",
                  server->budget_limit);
}

bool request_reserve(struct request *request, size_t bytes, request_step *retry)
{
    struct connection *connection = connection_of(request);
    struct exchange *exchange = &connection->exchange;
    uint64_t now = connection->worker->now;
    if (try_reserve(connection, bytes)) {
        exchange->gives_up_at = 0;
        return true;
    }
    connection->worker->server->budget_wanted_until = now + WANTED_FOR_MS;
    if (!exchange->gives_up_at)
        exchange->gives_up_at = now + PATIENCE_MS;
    if (now >= exchange->gives_up_at || request_is_stopping(request))
        give_up(request);
    else
        request_wait(request, TOPIC_BUDGET, now + LOOK_AGAIN_MS, retry);
    return false;
}

// Nothing admits a removal, so removed values alone can pass the limit. That does no harm until new
// entries take their room in the cache, which fast writers do long before a reader is found slow.
bool budget_is_overrun(struct worker *worker)
{
    struct server *server = worker->server;
    struct cache_usage usage = cache_usage(server->cache);
    size_t unused = usage.ceiling - MIN(usage.bytes, usage.ceiling);
    if (usage.pinned_bytes <= server->budget_limit + unused + MIB)
        return false;
    if (worker->now >= server->budget_alarm_again_at) {
        server->budget_alarm_again_at = worker->now + ALARM_EVERY_MS;
        server_signal(server, TOPIC_BUDGET);
    }
    return true;
}

bool budget_is_pinned_by(const struct connection *connection)
{
    const struct exchange *exchange = &connection->exchange;
    return exchange->entry && exchange->reply_length > FREE_BYTES &&
           entry_is_removed(exchange->entry);
}

bool budget_sheds(const struct connection *connection)
{
    const struct server *server = connection->worker->server;
    return connection->is_slow &&
           (connection->exchange.reserved || budget_is_pinned_by(connection)) &&
           (is_wanted(connection) || budget_used(server) > server->budget_limit);
}
