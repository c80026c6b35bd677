// The first worker accepts every connection, and hands it to the worker that has the fewest. At the
// limit it goes instead to the worker that has the best one to drop.
#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "api/http/worker.h"
#include "service/base/clock.h"
#include "service/base/log.h"

#define ACCEPTS_PER_TURN 16
#define PAUSE_MS 10
#define WARN_EVERY_MS 10000

struct arrival {
    int fd; // or -1, only to have a descriptor freed
    sa_family_t family;
    uint16_t replaces_another;
};

static void adopt(struct worker *worker, struct arrival arrival)
{
    if (arrival.fd < 0) {
        connections_make_way(worker);
        return;
    }
    worker->unannounced++;
    worker->replacements += arrival.replaces_another;
    // The daemon looks only at the family. It closes the socket if it fails.
    struct address peer = {.any.sa_family = arrival.family};
    MHD_add_connection(worker->daemon, arrival.fd, &peer.any, sizeof peer.v6);
    worker->must_run = true;
}

// The hand-over counted them, but those that are still unannounced could not be set up.
void accept_settle(struct worker *worker)
{
    if (worker->unannounced)
        worker->connection_count -= worker->unannounced;
    worker->unannounced = worker->replacements = 0;
}

void accept_arrivals(struct watch *watch)
{
    struct arrival arrivals[ACCEPTS_PER_TURN * 4];
    ssize_t length = read(watch->fd, arrivals, sizeof arrivals);
    for (ssize_t i = 0; i < length / (ssize_t)sizeof *arrivals; i++)
        adopt(CONTAINER_OF(watch, struct worker, arrivals), arrivals[i]);
}

// Lower is better to drop from. It follows the order of connections_make_way.
static uint64_t rank_for_dropping(const struct worker *worker, uint64_t now)
{
    uint64_t rank = worker->idle_since;
    if (worker->slow_count)
        rank = MIN(rank, now - IDLE_BEFORE_SLOW_MS);
    return MIN(rank, CLOCK_NEVER - worker->connection_count);
}

static struct worker *idlest_worker(struct server *server)
{
    struct worker *idlest = server->workers;
    uint64_t now = server->workers[0].now;
    for (size_t i = 1; i < server->worker_count; i++)
        if (rank_for_dropping(&server->workers[i], now) < rank_for_dropping(idlest, now))
            idlest = &server->workers[i];
    return idlest;
}

static bool deliver(struct worker *worker, struct arrival arrival)
{
    if (worker->index != 0)
        return write(worker->arrivals_writer, &arrival, sizeof arrival) > 0;
    adopt(worker, arrival);
    return true;
}

static void hand_over(struct server *server, int fd, sa_family_t family)
{
    struct worker *emptiest = server->workers;
    size_t total = 0;
    for (size_t i = 0; i < server->worker_count; i++) {
        total += server->workers[i].connection_count;
        if (server->workers[i].connection_count < emptiest->connection_count)
            emptiest = &server->workers[i];
    }
    bool is_full = total >= server->config->max_connections;
    struct worker *worker = is_full ? idlest_worker(server) : emptiest;
    worker->connection_count++;
    if (!deliver(worker, (struct arrival){fd, family, is_full})) {
        worker->connection_count--;
        close(fd);
    }
}

// Returns how many it took. If that is fewer than `most`, errno says why.
static int accept_up_to(struct listener *listener, int most)
{
    int count = 0;
    for (; count < most; count++) {
        int fd = accept4(listener->watch.fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd < 0)
            break;
        hand_over(listener->server, fd, listener->address.any.sa_family);
    }
    return count;
}

// A listener stays readable while accept fails, so without a pause the loop would spin.
static void pause_accepting(struct server *server)
{
    struct worker *first = server->workers;
    if (first->now >= first->warn_again_at) {
        log_write(LOG_WARN, "cannot accept a connection: %s", strerror(errno));
        first->warn_again_at = first->now + WARN_EVERY_MS;
    }
    for (size_t i = 0; i < server->listener_count; i++)
        worker_unwatch(first, &server->listeners[i].watch);
    first->accept_again_at = first->now + PAUSE_MS;
    deliver(idlest_worker(server), (struct arrival){.fd = -1});
}

// Without a free descriptor accept fails even when nobody waits, so only a first failure counts.
static void accept_some(struct watch *watch)
{
    struct listener *listener = CONTAINER_OF(watch, struct listener, watch);
    if (accept_up_to(listener, ACCEPTS_PER_TURN) == 0 &&
        (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM))
        pause_accepting(listener->server);
}

// A client in the backlog has connected and may have sent its request, so it is served too.
void accept_stop(struct server *server)
{
    for (size_t i = 0; i < server->listener_count; i++)
        accept_up_to(&server->listeners[i], SOMAXCONN);
    listeners_close(server);
    server->workers[0].accept_again_at = 0;
    server->has_stopped_accepting = true;
    server_signal(server, UINT64_MAX);
}

bool accept_resume(struct server *server)
{
    struct worker *first = server->workers;
    bool all_watched = true;
    for (size_t i = 0; i < server->listener_count; i++) {
        struct watch *watch = &server->listeners[i].watch;
        watch->ready = accept_some;
        all_watched &= worker_watch(first, watch, EPOLLIN) || errno == EEXIST;
    }
    first->accept_again_at = all_watched ? 0 : first->now + PAUSE_MS;
    return all_watched;
}
