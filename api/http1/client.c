// The daemon expects a connection that has nothing to say to be suspended. That takes it out of the
// daemon's epoll set, and coming back costs two more system calls: too much for a write that awaits
// the journal for a few microseconds. So such a connection only dozes. The daemon calls it in each
// run and gets no reply, but nothing runs the daemon for its sake. If the wait lasts, it is
// suspended after all.
#include "api/http1/client.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "api/http1/bulk.h"
#include "api/http1/quirks.h"

static void set_rest(struct client *client, unsigned rest)
{
    client->daemon->dozing += (size_t)(rest == CLIENT_DOZING) - (client->rest == CLIENT_DOZING);
    client->rest = rest;
}

void client_suspend(struct client *client)
{
    MHD_suspend_connection(client->handle);
    set_rest(client, CLIENT_SUSPENDED);
}

void client_doze(struct client *client)
{
    uint64_t now = client->connection->home->loop->now;
    if (client->rest != CLIENT_DOZING) {
        client->dozes_until = now + DOZE_MAX_MS;
        set_rest(client, CLIENT_DOZING);
    } else if (now >= client->dozes_until) {
        client_suspend(client);
    }
}

void client_wake(struct client *client)
{
    if (client->rest == CLIENT_SUSPENDED)
        MHD_resume_connection(client->handle);
    set_rest(client, CLIENT_AWAKE);
    daemon_wake(client->daemon);
}

void client_drop(struct connection *connection)
{
    struct client *client = connection->carrier;
    if (client->exchange)
        exchange_desert(client->exchange);
    shutdown(connection->watch.fd, SHUT_RDWR);
    client_wake(client);
}

// The daemon does not watch a suspended connection at all.
static void notice_hang_up(struct watch *watch, uint32_t events)
{
    (void)events;
    struct connection *connection = CONTAINER_OF(watch, struct connection, watch);
    struct client *client = connection->carrier;
    connection->peer_has_closed = true;
    if (client->exchange && client->exchange->parked.kind == PARKED_FOR_OTHERS)
        connection_drop(connection);
    else if (client->handle)
        list_move_to_end(&client->daemon->hung_up, &client->link);
    daemon_wake(client->daemon);
}

static bool watch_for_hang_up(struct connection *connection)
{
    return connection_watch(connection, notice_hang_up, EPOLLRDHUP | EPOLLONESHOT);
}

bool client_keep_socket(struct client *client)
{
    client->copy = fcntl(client->connection->watch.fd, F_DUPFD_CLOEXEC, 0);
    return client->copy >= 0;
}

// The daemon has closed its descriptor, or is about to. An exchange that is still open is an upload
// on its way to bulk.c.
static void let_go(struct client *client)
{
    struct connection *connection = client->connection;
    struct daemon *daemon = client->daemon;
    if (client->exchange && connection->is_dropped)
        exchange_close(client->exchange);
    if (client->exchange && !connection->is_dropped)
        bulk_adopt(client->exchange, client->copy, daemon->home);
    else if (client->copy >= 0 || (client->must_linger && client_keep_socket(client)))
        connection_linger(connection, client->copy);
    else
        connection_free(connection);
    list_remove(&client->link);
    daemon->clients--;
    free(client);
}

// Those that are still unannounced could not be set up, and their sockets have been closed.
void clients_follow_run(struct daemon *daemon)
{
    LIST_EACH (link, &daemon->unannounced)
        let_go(CONTAINER_OF(link, struct client, link));
    LIST_EACH (link, &daemon->hung_up) {
        quirks_repeat_end_of_input(CONTAINER_OF(link, struct client, link)->connection);
        list_remove(link);
    }
}

void client_adopt(struct daemons *daemons, struct connection *connection)
{
    struct client *client = malloc(sizeof *client);
    if (!client || !watch_for_hang_up(connection)) {
        free(client);
        close(connection->watch.fd);
        connection_free(connection);
        return;
    }
    struct daemon *daemon = daemons_choose(daemons);
    *client = (struct client){.connection = connection, .daemon = daemon, .copy = -1};
    connection->carrier = client;
    list_init(&client->link);
    list_move_to_end(&daemon->unannounced, &client->link);
    daemon->clients++;
    daemon_wake(daemon);

    // It looks only at the family. Version 0.9 announces the connection at once, and 1.0 in its
    // next run. When it fails, it may have announced the connection and its closing, or neither.
    struct address peer = {.any.sa_family = connection->is_on_unix_socket ? AF_UNIX : AF_INET};
    const struct link *newest = &client->link;
    if (!MHD_add_connection(daemon->handle, connection->watch.fd, &peer.any, sizeof peer.v6) &&
        daemon->unannounced.previous == newest)
        let_go(CONTAINER_OF(daemon->unannounced.previous, struct client, link));
}

static void continue_handshake(struct watch *watch, uint32_t events)
{
    (void)events;
    struct connection *connection = CONTAINER_OF(watch, struct connection, watch);
    watch_for_hang_up(connection);
    client_wake(connection->carrier);
}

// The daemon moves one TLS record in each run, mostly with no callback to show for it. And during a
// handshake it never notes that the socket has nothing for it, so it would try again for ever.
static ssize_t observe(struct client *client, ssize_t length, uint32_t wanted)
{
    client->daemon->has_progressed |= length > 0;
    if (length < 0 && errno == EAGAIN && !client->has_spoken && client->rest == CLIENT_AWAKE) {
        client_suspend(client);
        connection_watch(client->connection, continue_handshake, wanted | EPOLLONESHOT);
        errno = EAGAIN;
    }
    return length;
}

static ssize_t pull(gnutls_transport_ptr_t pointer, void *bytes, size_t room)
{
    struct client *client = pointer;
    return observe(client, recv(client->connection->watch.fd, bytes, room, 0), EPOLLIN);
}

static ssize_t push(gnutls_transport_ptr_t pointer, const giovec_t *parts, int count)
{
    struct client *client = pointer;
    return observe(client, writev(client->connection->watch.fd, parts, count), EPOLLOUT);
}

static void set_up_tls(struct client *client)
{
    if (!client->connection->home->tls)
        return;
    gnutls_session_t tls = client->tls =
        MHD_get_connection_info(client->handle, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session;
    gnutls_transport_set_ptr(tls, client);
    gnutls_transport_set_pull_function(tls, pull);
    gnutls_transport_set_vec_push_function(tls, push);
    if (!connection_secure(client->connection, tls))
        connection_drop(client->connection);
}

static struct client *claim(struct daemon *daemon, struct MHD_Connection *handle)
{
    int fd = MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    LIST_EACH (link, &daemon->unannounced) {
        struct client *client = CONTAINER_OF(link, struct client, link);
        if (client->connection->watch.fd == fd) {
            list_remove(link);
            if (client->connection->peer_has_closed)
                list_move_to_end(&daemon->hung_up, link);
            client->handle = handle;
            set_up_tls(client);
            return client;
        }
    }
    return NULL;
}

void client_announce(void *daemon, struct MHD_Connection *handle, void **socket_context,
                     enum MHD_ConnectionNotificationCode code)
{
    if (code == MHD_CONNECTION_NOTIFY_STARTED)
        *socket_context = claim(daemon, handle);
    else
        let_go(*socket_context);
}
