#include "api/server/accept.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "api/server/deadlines.h"
#include "service/base/clock.h"
#include "service/base/log.h"

#define ACCEPTS_PER_TURN 16
#define PAUSE_MS 10
#define WARN_EVERY_MS 10000

static struct loop *loop_of(const struct acceptor *acceptor)
{
    return &acceptor->crew->workers[0].loop;
}

// Lower is better to drop from, as deadlines_make_way sees it: a worker ranks by how long a
// connection of its has been idle, where a slow transfer counts as idle for a while. One that has
// neither ranks after all those, by how many connections it has.
static uint64_t rank_for_dropping(const struct worker *worker, uint64_t now)
{
    uint64_t rank = worker->connections.idle_since;
    if (worker->exchanges.slow_count)
        rank = MIN(rank, now - IDLE_BEFORE_SLOW_MS);
    return MIN(rank, CLOCK_NEVER - worker->connections.count);
}

static struct worker *idlest_worker(struct crew *crew)
{
    struct worker *idlest = crew->workers;
    uint64_t now = crew->workers[0].loop.now;
    for (size_t i = 1; i < crew->worker_count; i++)
        if (rank_for_dropping(&crew->workers[i], now) < rank_for_dropping(idlest, now))
            idlest = &crew->workers[i];
    return idlest;
}

static bool deliver(struct worker *worker, struct arrival arrival)
{
    if (worker != worker->crew->workers)
        return worker_send(worker, arrival);
    worker_adopt(worker, arrival);
    return true;
}

static void hand_over(struct crew *crew, int fd, bool is_on_unix_socket)
{
    struct worker *emptiest = crew->workers;
    size_t total = 0;
    for (size_t i = 0; i < crew->worker_count; i++) {
        total += crew->workers[i].connections.count;
        if (crew->workers[i].connections.count < emptiest->connections.count)
            emptiest = &crew->workers[i];
    }
    bool is_full = total >= crew->config->max_connections;
    struct worker *worker = is_full ? idlest_worker(crew) : emptiest;
    worker->connections.count++;
    if (!deliver(worker, (struct arrival){fd, is_on_unix_socket, is_full})) {
        worker->connections.count--;
        close(fd);
    }
}

// Returns how many it took. If that is fewer than `most`, errno says why.
static int accept_up_to(const struct door *door, int most)
{
    int count = 0;
    for (; count < most; count++) {
        int fd = accept4(door->watch.fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd < 0)
            break;
        hand_over(door->acceptor->crew, fd, door->is_unix_socket);
    }
    return count;
}

static void unwatch_doors(struct acceptor *acceptor)
{
    for (size_t i = 0; i < acceptor->listeners.count; i++)
        loop_unwatch(loop_of(acceptor), &acceptor->doors[i].watch);
}

// A listener stays readable while accept fails, so without a pause the loop would spin.
static void pause_accepting(struct acceptor *acceptor)
{
    struct loop *loop = loop_of(acceptor);
    if (loop->now >= acceptor->warn_again_at) {
        log_write(LOG_WARN, "cannot accept a connection: %s", strerror(errno));
        acceptor->warn_again_at = loop->now + WARN_EVERY_MS;
    }
    unwatch_doors(acceptor);
    timer_set(&loop->timers, &acceptor->pause_ends, loop->now + PAUSE_MS);
    deliver(idlest_worker(acceptor->crew), (struct arrival){.fd = -1, .replaces_another = true});
}

static bool watch_doors(struct acceptor *acceptor)
{
    for (size_t i = 0; i < acceptor->listeners.count; i++)
        if (!loop_watch(loop_of(acceptor), &acceptor->doors[i].watch, EPOLLIN))
            return false;
    return true;
}

static void resume_accepting(struct timer *timer)
{
    struct acceptor *acceptor = CONTAINER_OF(timer, struct acceptor, pause_ends);
    if (!watch_doors(acceptor))
        pause_accepting(acceptor);
}

// Without a free descriptor accept fails even when nobody waits, so only a first failure counts.
static void accept_some(struct watch *watch, uint32_t events)
{
    (void)events;
    struct door *door = CONTAINER_OF(watch, struct door, watch);
    if (accept_up_to(door, ACCEPTS_PER_TURN) == 0 &&
        (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM))
        pause_accepting(door->acceptor);
}

// A client in the backlog has connected and may have sent its request, so it is served too.
static void stop_accepting(struct watch *watch, uint32_t events)
{
    (void)events;
    struct acceptor *acceptor = CONTAINER_OF(watch, struct acceptor, stop);
    for (size_t i = 0; i < acceptor->listeners.count; i++)
        accept_up_to(&acceptor->doors[i], SOMAXCONN);
    unwatch_doors(acceptor);
    timer_cancel(&loop_of(acceptor)->timers, &acceptor->pause_ends);
    listeners_close(&acceptor->listeners);
    acceptor->crew->has_stopped_accepting = true;
    crew_ring(acceptor->crew);
}

bool acceptor_open(struct acceptor *acceptor, struct crew *crew)
{
    *acceptor = (struct acceptor){
        .crew = crew,
        .stop = {stop_accepting, eventfd(0, EFD_CLOEXEC)},
        .pause_ends.fire = resume_accepting,
    };
    if (!listeners_open(&acceptor->listeners, crew->config))
        return false;
    for (size_t i = 0; i < acceptor->listeners.count; i++) {
        const struct listener *listener = &acceptor->listeners.items[i];
        acceptor->doors[i] = (struct door){
            {accept_some, listener->fd}, acceptor, listener->address.any.sa_family == AF_UNIX};
    }
    if (loop_watch(loop_of(acceptor), &acceptor->stop, EPOLLIN | EPOLLONESHOT) &&
        watch_doors(acceptor))
        return true;
    log_write(LOG_ERROR, "cannot accept connections: %s", strerror(errno));
    return false;
}

void acceptor_stop(struct acceptor *acceptor)
{
    eventfd_write(acceptor->stop.fd, 1);
}

void acceptor_close(struct acceptor *acceptor)
{
    listeners_close(&acceptor->listeners);
    close(acceptor->stop.fd);
}
