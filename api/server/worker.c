// In each turn a worker reads what is ready, runs the steps that are due, writes their replies, and
// applies the deadlines.
#include "api/server/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <unistd.h>

#include "api/server/deadlines.h"
#include "api/server/flow.h"
#include "api/server/greeting.h"
#include "service/base/clock.h"
#include "service/base/log.h"

#define ARRIVALS_PER_TURN 64
#define ALARM_EVERY_MS 5
// Of the five seconds that a stop may take, the rest is for the journal and the log.
#define STOP_DEADLINE_MS 3500

void crew_ring(struct crew *crew)
{
    for (size_t i = 0; i < crew->worker_count; i++)
        inbox_ring(&crew->workers[i].loop.inbox);
}

// A connection has no transport until its first bytes have said which.
static void greet(struct watch *watch, uint32_t events)
{
    struct connection *connection = CONTAINER_OF(watch, struct connection, watch);
    struct worker *worker = CONTAINER_OF(connection->home, struct worker, connections);
    enum greeting greeting = greeting_peek(watch->fd, worker->crew->tls);
    if (greeting == GREETING_HTTP1 || greeting == GREETING_HTTP2) {
        size_t index = greeting == GREETING_HTTP1 ? TRANSPORT_HTTP1 : TRANSPORT_HTTP2;
        connection->transport = worker->crew->transports[index];
        connection->transport->adopt(worker->instances[index], connection);
    } else if (greeting == GREETING_GONE || (events & EPOLLRDHUP) ||
               (!events && !connection_watch(connection, greet, EPOLLIN | EPOLLRDHUP | EPOLLET))) {
        connection_drop(connection);
    }
}

void worker_adopt(struct worker *worker, struct arrival arrival)
{
    if (arrival.replaces_another)
        deadlines_make_way(&worker->connections, &worker->exchanges);
    if (arrival.fd < 0)
        return;
    struct connection *connection =
        connection_create(&worker->connections, arrival.fd, arrival.is_on_unix_socket);
    if (connection)
        greet(&connection->watch, 0);
}

bool worker_send(struct worker *worker, struct arrival arrival)
{
    return write(worker->arrivals_writer, &arrival, sizeof arrival) > 0;
}

static void adopt_arrivals(struct watch *watch, uint32_t events)
{
    (void)events;
    struct arrival arrivals[ARRIVALS_PER_TURN];
    ssize_t length = read(watch->fd, arrivals, sizeof arrivals);
    for (ssize_t i = 0; i < length / (ssize_t)sizeof *arrivals; i++)
        worker_adopt(CONTAINER_OF(watch, struct worker, arrivals), arrivals[i]);
}

bool worker_init(struct worker *worker, struct crew *crew, unsigned index)
{
    int pipe_ends[2] = {-1, -1};
    bool has_pipe = pipe2(pipe_ends, O_CLOEXEC | O_NONBLOCK) == 0;
    *worker = (struct worker){
        .exchanges = {&worker->loop, crew->config, &crew->handler, &crew->is_stopping,
                      .worker = index},
        .crew = crew,
        .arrivals = {adopt_arrivals, pipe_ends[0]},
        .arrivals_writer = pipe_ends[1],
    };
    connections_init(&worker->connections, &worker->loop, &crew->handler, crew->tls);
    exchanges_init(&worker->exchanges, &crew->budget,
                   MAX(crew->transports[TRANSPORT_HTTP1]->carrier_bytes,
                       crew->transports[TRANSPORT_HTTP2]->carrier_bytes));
    bool is_ready = loop_open(&worker->loop) && has_pipe &&
                    loop_watch(&worker->loop, &worker->arrivals, EPOLLIN);
    for (size_t i = 0; is_ready && i < TRANSPORTS; i++)
        is_ready = (worker->instances[i] = crew->transports[i]->open(&worker->exchanges));
    if (!is_ready)
        log_write(LOG_ERROR, "cannot set up a worker: %s", strerror(errno));
    return is_ready;
}

void worker_free(struct worker *worker)
{
    for (size_t i = 0; i < TRANSPORTS && worker->instances[i]; i++)
        worker->crew->transports[i]->close(worker->instances[i]);
    exchanges_free(&worker->exchanges);
    loop_close(&worker->loop);
    close(worker->arrivals.fd);
    close(worker->arrivals_writer);
}

static void cut_everything_off(struct worker *worker)
{
    struct connections *connections = &worker->connections;
    struct link *lists[] = {&connections->busy, &connections->idle, &connections->lingering};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        while (!list_is_empty(lists[i]))
            connection_drop(connections_first(lists[i]));
    flows_end_orphans(&worker->exchanges);
}

// Returns when the stop next needs attention.
static uint64_t advance_stop(struct worker *worker)
{
    uint64_t now = worker->loop.now;
    if (!worker->stop_seen_at) {
        worker->stop_seen_at = now;
        flows_wake_waiting(&worker->exchanges);
        for (size_t i = 0; i < TRANSPORTS; i++)
            if (worker->crew->transports[i]->stop)
                worker->crew->transports[i]->stop(worker->instances[i]);
    }
    if (now < worker->stop_seen_at + TRANSPORT_STOP_GRACE_MS)
        return worker->stop_seen_at + TRANSPORT_STOP_GRACE_MS;
    if (now < worker->stop_seen_at + STOP_DEADLINE_MS)
        return worker->stop_seen_at + STOP_DEADLINE_MS;
    cut_everything_off(worker);
    return CLOCK_NEVER;
}

// The readers may belong to a worker that is asleep.
static void shed_if_overrun(struct worker *worker)
{
    struct crew *crew = worker->crew;
    if (!budget_is_overrun(&crew->budget))
        return;
    deadlines_shed_readers(&worker->exchanges);
    if (worker->loop.now >= crew->alarm_again_at) {
        crew->alarm_again_at = worker->loop.now + ALARM_EVERY_MS;
        crew_ring(crew);
    }
}

// Returns when the next is due.
static uint64_t apply_deadlines(struct worker *worker)
{
    shed_if_overrun(worker);
    uint64_t stop_due = worker->crew->has_stopped_accepting ? advance_stop(worker) : CLOCK_NEVER;
    bool grace_is_over =
        worker->stop_seen_at && worker->loop.now >= worker->stop_seen_at + TRANSPORT_STOP_GRACE_MS;
    uint64_t transfers_due = deadlines_sweep_transfers(&worker->exchanges);
    uint64_t connections_due = deadlines_sweep_connections(
        &worker->connections, grace_is_over ? 0 : worker->crew->config->timeout_ms);
    return MIN(stop_due, MIN(transfers_due, connections_due));
}

static bool is_busy(const struct worker *worker)
{
    for (size_t i = 0; i < TRANSPORTS; i++)
        if (worker->crew->transports[i]->is_busy(worker->instances[i]))
            return true;
    return flows_are_due(&worker->exchanges);
}

static void serve_transports(struct worker *worker)
{
    for (size_t i = 0; i < TRANSPORTS; i++)
        worker->crew->transports[i]->serve(worker->instances[i]);
}

// Returns when the next turn is due.
static uint64_t take_turn(struct worker *worker)
{
    const struct server_handler *handler = &worker->crew->handler;
    if (worker->must_wake_waiting && atomic_exchange(&worker->must_wake_waiting, false))
        flows_wake_waiting(&worker->exchanges);
    serve_transports(worker);
    flows_run(&worker->exchanges);
    serve_transports(worker);

    budget_publish(&worker->exchanges.account, !is_busy(worker));
    uint64_t due = apply_deadlines(worker);
    if (handler->turn_ended)
        handler->turn_ended(handler->context, worker->exchanges.worker);
    return is_busy(worker) ? 0 : due;
}

static bool has_finished(const struct worker *worker)
{
    return worker->stop_seen_at && !worker->connections.count &&
           list_is_empty(&worker->connections.dropped) && !worker->exchanges.count;
}

void *worker_run(void *argument)
{
    struct worker *worker = argument;
    pthread_setname_np(pthread_self(), "worker");
    for (uint64_t due = 0; !has_finished(worker); due = take_turn(worker))
        loop_turn(&worker->loop, due);
    return NULL;
}
