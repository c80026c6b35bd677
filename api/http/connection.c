// A connection's life: its opening, the list that it is in, and its closing.
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "api/http/worker.h"

// A socket closed with unread input resets, which can destroy the reply before the client reads it.
// So input is discarded until the client closes, falls quiet, or has had long enough.
#define LINGER_MAX_MS 10000

void connection_mark_slow(struct connection *connection, bool is_slow)
{
    if (is_slow != connection->is_slow)
        connection->worker->slow_count += is_slow ? 1 : (size_t)-1;
    connection->is_slow = is_slow;
}

void connection_enter(struct connection *connection, struct link *list)
{
    if (connection->is_dropped)
        return;
    connection->since = connection->worker->now;
    list_move_to_end(list, &connection->link);
}

void connection_set_aside(struct connection *connection, struct link *list)
{
    connection_mark_slow(connection, false);
    connection_enter(connection, list);
}

void connection_rest(struct connection *connection)
{
    connection_set_aside(connection, &connection->worker->idle);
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

void connection_reset(struct connection *connection)
{
    struct linger at_once = {.l_onoff = 1};
    setsockopt(connection->watch.fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    connection_drop(connection);
}

static void destroy(struct connection *connection)
{
    struct worker *worker = connection->worker;
    connection_mark_slow(connection, false);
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
        connection_enter(connection, &connection->worker->lingering);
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
