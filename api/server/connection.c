#include "api/server/connection.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "service/base/clock.h"

// A socket closed with unread input resets, which can destroy the reply before the client reads it.
// So input is discarded until the client closes, falls quiet, or has had this long.
#define LINGER_MAX_MS 10000

void connections_init(struct connections *connections, struct loop *loop,
                      const struct server_handler *handler)
{
    *connections =
        (struct connections){.loop = loop, .handler = handler, .idle_since = CLOCK_NEVER};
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
        shutdown(connection->watch.fd, SHUT_RDWR);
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
    struct loop *loop = connection->home->loop;
    loop_unwatch(loop, &connection->watch);
    connection->transport = NULL;
    connection->watch = (struct watch){discard_input, fd};
    connection->linger_ends = loop->now + LINGER_MAX_MS;
    enter(connection, &connection->home->lingering);
    shutdown(fd, SHUT_WR);
    if (connection->is_dropped || !loop_watch(loop, &connection->watch, EPOLLIN))
        connection_drop(connection);
}
