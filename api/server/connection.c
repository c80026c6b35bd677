#include "api/server/connection.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "service/base/clock.h"

// A socket closed with unread input resets, which can destroy the reply before the client reads it.
// So input is discarded until the client closes, falls quiet, or has had this long.
#define LINGER_MAX_MS 10000

void connections_init(struct connections *connections, struct loop *loop,
                      const struct server_handler *handler, struct tls *tls)
{
    *connections = (struct connections){
        .loop = loop, .handler = handler, .tls = tls, .idle_since = CLOCK_NEVER};
    list_init(&connections->idle);
    list_init(&connections->busy);
    list_init(&connections->lingering);
    list_init(&connections->dropped);
}

static void enter(struct connection *connection, struct link *list)
{
    if (connection->is_dropped)
        return;
    connection->since = connection->home->loop->now;
    list_move_to_end(list, &connection->link);
}

struct connection *connection_create(struct connections *connections, int fd,
                                     bool is_on_unix_socket)
{
    struct connection *connection = malloc(sizeof *connection);
    if (!connection) {
        close(fd);
        connections->count--;
        return NULL;
    }
    *connection = (struct connection){
        .home = connections, .watch.fd = fd, .is_on_unix_socket = is_on_unix_socket};
    list_init(&connection->link);
    enter(connection, &connections->idle);
    return connection;
}

bool connection_watch(struct connection *connection, void (*ready)(struct watch *, uint32_t),
                      uint32_t events)
{
    connection->watch.ready = ready;
    if (connection->is_watched)
        return loop_rewatch(connection->home->loop, &connection->watch, events);
    return connection->is_watched = loop_watch(connection->home->loop, &connection->watch, events);
}

void connection_move(struct connection *connection, int fd)
{
    if (connection->is_watched)
        loop_unwatch(connection->home->loop, &connection->watch);
    connection->is_watched = false;
    connection->watch.fd = fd;
}

bool connection_secure(struct connection *connection, gnutls_session_t session)
{
    connection->identity = tls_prepare(connection->home->tls, session);
    return connection->identity != NULL;
}

void connection_begin_request(struct connection *connection)
{
    if (connection->requests++ == 0)
        enter(connection, &connection->home->busy);
}

void connection_end_request(struct connection *connection)
{
    if (--connection->requests == 0)
        enter(connection, &connection->home->idle);
}

void connection_free(struct connection *connection)
{
    struct connections *home = connection->home;
    loop_forget(home->loop, &connection->watch);
    list_remove(&connection->link);
    home->count -= !connection->is_dropped;
    tls_release(connection->identity);
    free(connection);
    if (home->handler->closed)
        home->handler->closed(home->handler->context);
}

void connection_drop(struct connection *connection)
{
    if (!connection->transport) {
        close(connection->watch.fd);
        connection_free(connection);
    } else if (!connection->is_dropped) {
        enter(connection, &connection->home->dropped);
        connection->is_dropped = true;
        connection->home->count--;
        connection->transport->drop(connection);
    }
}

void connection_reset(struct connection *connection)
{
    struct linger at_once = {.l_onoff = 1};
    setsockopt(connection->watch.fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    connection_drop(connection);
}

static void discard_input(struct watch *watch, uint32_t events)
{
    (void)events;
    struct connection *connection = CONTAINER_OF(watch, struct connection, watch);
    char bytes[64 * KIB];
    ssize_t length = recv(watch->fd, bytes, sizeof bytes, 0);
    bool may_send_more = length > 0 || (length < 0 && errno == EAGAIN);
    if (may_send_more && connection->home->loop->now < connection->linger_ends)
        enter(connection, &connection->home->lingering);
    else
        connection_drop(connection);
}

void connection_linger(struct connection *connection, int fd)
{
    connection_move(connection, fd);
    connection->transport = NULL;
    connection->linger_ends = connection->home->loop->now + LINGER_MAX_MS;
    enter(connection, &connection->home->lingering);
    shutdown(fd, SHUT_WR);
    if (connection->is_dropped || !connection_watch(connection, discard_input, EPOLLIN))
        connection_drop(connection);
}
