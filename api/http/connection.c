// A connection's life, and its deadlines. The daemon's own timeout is not used, since any byte
// resets it: a client that sent one a second would never be cut off.
#include <errno.h>
#include <fcntl.h>
#include <linux/tcp.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "api/http/worker.h"
#include "service/base/clock.h"

// A transfer is slow once it has fallen behind PACE bytes a second. TCP moves in bursts, so it may
// get up to CREDIT_MS ahead. It has stalled when it moves less than PACE bytes in --timeout.
#define PACE (16 * KIB)
#define CREDIT_MS 2000
#define SAMPLE_MS 500

// A socket closed with unread input resets, which can destroy the reply before the client reads it.
// So input is discarded until the client closes, falls quiet, or has had long enough.
#define LINGER_QUIET_MS 500
#define LINGER_MAX_MS 10000

// A request that is on its way when the server starts to stop still gets its answer.
#define STOP_GRACE_MS 250

static void mark_slow(struct connection *connection, bool is_slow)
{
    if (is_slow != connection->is_slow)
        connection->worker->slow_count += is_slow ? 1 : (size_t)-1;
    connection->is_slow = is_slow;
}

static void enter(struct connection *connection, struct link *list)
{
    if (connection->is_dropped)
        return;
    connection->since = connection->worker->now;
    list_move_to_end(list, &connection->link);
}

void connection_set_aside(struct connection *connection, struct link *list)
{
    mark_slow(connection, false);
    enter(connection, list);
}

void connection_rest(struct connection *connection)
{
    connection_set_aside(connection, &connection->worker->idle);
}

void connection_start_transfer(struct connection *connection)
{
    struct worker *worker = connection->worker;
    connection->exchange.keeps_pace_until = worker->now + SAMPLE_MS;
    connection->exchange.stalls_at = worker->now + worker->server->config->timeout_ms;
    enter(connection, &worker->transferring);
}

// Changes nothing for the client, and makes the socket report readiness again.
void connection_repeat_end_of_input(const struct connection *connection)
{
    if (connection->peer_has_closed)
        shutdown(connection->watch.fd, SHUT_RD);
}

void connection_drop(struct connection *connection)
{
    connection_set_aside(connection, &connection->worker->dropped);
    connection->is_dropped = true;
    connection->worker->connection_count--;
    shutdown(connection->watch.fd, SHUT_RDWR);
    park_end(connection);
}

// Also discards what the kernel still holds for a client that is not reading.
static void reset(struct connection *connection)
{
    struct linger at_once = {.l_onoff = 1};
    setsockopt(connection->watch.fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    connection_drop(connection);
}

static void destroy(struct connection *connection)
{
    struct worker *worker = connection->worker;
    mark_slow(connection, false);
    list_remove(&connection->link);
    worker->connection_count -= !connection->is_dropped;
    free(connection);
    worker->server->handler.closed(worker->server->handler.context);
}

static void discard_input(struct watch *watch)
{
    struct connection *connection = CONTAINER_OF(watch, struct connection, watch);
    char bytes[64 * KIB];
    ssize_t length = recv(watch->fd, bytes, sizeof bytes, 0);
    bool may_send_more = length > 0 || (length < 0 && errno == EAGAIN);
    if (may_send_more && !connection->is_dropped &&
        connection->worker->now < connection->linger_ends) {
        enter(connection, &connection->worker->lingering);
        return;
    }
    close(watch->fd);
    destroy(connection);
}

// The daemon is about to close its descriptor; a copy keeps the socket open.
static bool linger(struct connection *connection)
{
    struct worker *worker = connection->worker;
    worker_unwatch(worker, &connection->watch);
    connection->watch =
        (struct watch){discard_input, fcntl(connection->watch.fd, F_DUPFD_CLOEXEC, 0)};
    if (!worker_watch(worker, &connection->watch, EPOLLIN)) {
        close(connection->watch.fd);
        return false;
    }
    connection->handle = NULL;
    connection->linger_ends = worker->now + LINGER_MAX_MS;
    connection_set_aside(connection, &worker->lingering);
    return true;
}

// The daemon does not watch a suspended connection at all.
static void notice_hang_up(struct watch *watch)
{
    struct connection *connection = CONTAINER_OF(watch, struct connection, watch);
    const struct exchange *exchange = &connection->exchange;
    if (connection->is_dropped)
        return;
    connection->peer_has_closed = true;
    if (connection->is_suspended && exchange_waits_for_others(exchange))
        connection_drop(connection);
    else
        connection_repeat_end_of_input(connection);
}

static struct connection *create(struct worker *worker, struct MHD_Connection *handle)
{
    int fd = MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    const struct sockaddr *peer =
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
    struct connection *connection = malloc(sizeof *connection + worker->server->handler.state_size);
    if (connection)
        *connection = (struct connection){
            .worker = worker,
            .handle = handle,
            .watch = {notice_hang_up, fd},
            .is_on_unix_socket = peer->sa_family == AF_UNIX,
        };
    if (!connection || !worker_watch(worker, &connection->watch, EPOLLRDHUP | EPOLLONESHOT)) {
        free(connection);
        shutdown(fd, SHUT_RDWR);
        return NULL;
    }
    // The replacements are the last to come, and so find a connection to replace.
    if (worker->replacements == worker->unannounced--) {
        worker->replacements--;
        connections_make_way(worker);
    }
    list_init(&connection->link);
    connection_rest(connection);
    return connection;
}

void connection_notify(void *context, struct MHD_Connection *handle, void **socket_context,
                       enum MHD_ConnectionNotificationCode code)
{
    struct connection *connection = *socket_context;
    if (code == MHD_CONNECTION_NOTIFY_STARTED)
        *socket_context = create(context, handle);
    else if (connection &&
             !(connection->must_linger && !connection->is_dropped && linger(connection)))
        destroy(connection);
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
        (connection->is_slow ? reset : connection_drop)(connection);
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
    mark_slow(connection, exchange->keeps_pace_until < worker->now);
    enter(connection, &worker->transferring);

    // A Unix socket has no such count, so its reply gets the time that it would take at PACE.
    uint64_t unseen_ms = connection->is_on_unix_socket ? exchange->reply_length * 1000 / PACE : 0;
    bool is_shed = budget_sheds(connection);
    worker->server->dropped += is_shed;
    if (is_shed || worker->now >= exchange->stalls_at + unseen_ms)
        reset(connection);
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
            reset(connection);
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
