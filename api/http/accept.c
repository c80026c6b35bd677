// The first worker accepts every connection, and hands it to the worker that has the fewest. At the
// limit it goes instead to the worker that has the best one to drop.
#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "api/http/worker.h"
#include "service/base/clock.h"
#include "service/base/log.h"

#define ACCEPTS_PER_TURN 16
#define PAUSE_MS 50

struct arrival {
    int fd;
    sa_family_t family;
    uint16_t replaces_another;
};

// The hand-over counted it; from here the daemon's notice of the connection does.
static void adopt(struct worker *worker, struct arrival arrival)
{
    if (arrival.replaces_another)
        connections_make_way(worker);
    // The daemon looks only at the family. It closes the socket if it fails.
    struct address peer = {.any.sa_family = arrival.family};
    MHD_add_connection(worker->daemon, arrival.fd, &peer.any, sizeof peer.v6);
    worker->connection_count--;
    worker->must_run = true;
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

static struct worker *choose_worker(struct server *server, bool *is_full)
{
    struct worker *emptiest = server->workers, *idlest = server->workers;
    uint64_t now = server->workers[0].now;
    size_t total = 0;
    for (struct worker *each = server->workers; each < server->workers + server->worker_count;
         each++) {
        total += each->connection_count;
        if (each->connection_count < emptiest->connection_count)
            emptiest = each;
        if (rank_for_dropping(each, now) < rank_for_dropping(idlest, now))
            idlest = each;
    }
    *is_full = total >= server->config->max_connections;
    return *is_full ? idlest : emptiest;
}

static void hand_over(struct server *server, int fd, sa_family_t family)
{
    bool is_full;
    struct worker *worker = choose_worker(server, &is_full);
    struct arrival arrival = {fd, family, is_full};
    worker->connection_count++;
    if (worker->index == 0) {
        adopt(worker, arrival);
    } else if (write(worker->arrivals_writer, &arrival, sizeof arrival) < 0) {
        worker->connection_count--;
        close(fd);
    }
}

// A listener stays readable while accept fails, so without a pause the loop would spin.
static void pause_accepting(struct server *server)
{
    log_write(LOG_WARN, "cannot accept a connection: %s", strerror(errno));
    struct worker *first = server->workers;
    for (size_t i = 0; i < server->listener_count; i++)
        worker_unwatch(first, &server->listeners[i].watch);
    first->accept_again_at = first->now + PAUSE_MS;
    connections_make_way(first);
}

static void accept_some(struct watch *watch)
{
    struct listener *listener = CONTAINER_OF(watch, struct listener, watch);
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int fd = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd < 0) {
            if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM)
                pause_accepting(listener->server);
            return;
        }
        hand_over(listener->server, fd, listener->address.any.sa_family);
    }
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
