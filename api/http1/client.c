// The daemon expects a connection that has nothing to say to be suspended. That takes it out of the
// daemon's epoll set, and coming back costs two more system calls: too much for a write that awaits
// the journal for a few microseconds. So such a connection only dozes. The daemon calls it in each
// run and gets no reply, but nothing runs the daemon for its sake. If the wait lasts, it is
// suspended after all.
#include "api/http1/client.h"

#include <fcntl.h>
#include <gnutls/gnutls.h>
#include <stdlib.h>
#include <unistd.h>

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

// The daemon has closed its descriptor, or is about to. A copy keeps the socket open.
static void let_go(struct client *client)
{
    struct connection *connection = client->connection;
    bool lingers = client->must_linger && !connection->is_dropped;
    int copy = lingers ? fcntl(connection->watch.fd, F_DUPFD_CLOEXEC, 0) : -1;
    list_remove(&client->link);
    client->daemon->clients--;
    free(client);
    if (copy >= 0)
        connection_linger(connection, copy);
    else
        connection_free(connection);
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
    connection->watch.ready = notice_hang_up;
    if (!client ||
        !loop_watch(connection->home->loop, &connection->watch, EPOLLRDHUP | EPOLLONESHOT)) {
        free(client);
        close(connection->watch.fd);
        connection_free(connection);
        return;
    }
    struct daemon *daemon = daemons_choose(daemons);
    *client = (struct client){.connection = connection, .daemon = daemon};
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

static ssize_t note_progress(struct client *client, ssize_t length)
{
    client->daemon->has_progressed |= length > 0;
    return length;
}

static ssize_t pull(gnutls_transport_ptr_t pointer, void *bytes, size_t room)
{
    struct client *client = pointer;
    return note_progress(client, recv(client->connection->watch.fd, bytes, room, 0));
}

static ssize_t push(gnutls_transport_ptr_t pointer, const giovec_t *parts, int count)
{
    struct client *client = pointer;
    return note_progress(client, writev(client->connection->watch.fd, parts, count));
}

// The daemon moves one record in each run, mostly with no callback to show for it.
static void observe_tls(struct client *client)
{
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(client->handle, MHD_CONNECTION_INFO_GNUTLS_SESSION);
    if (!info)
        return;
    gnutls_transport_set_ptr(info->tls_session, client);
    gnutls_transport_set_pull_function(info->tls_session, pull);
    gnutls_transport_set_vec_push_function(info->tls_session, push);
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
            observe_tls(client);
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
