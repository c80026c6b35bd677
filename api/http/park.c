// Requests that wait or work: event streams, lease waiters, walks, uploads that need room.
//
// The connection is suspended, and the worker runs the request's steps itself. It resumes the
// connection only once there is something to send. A step's look at shared state and its parking
// happen in one turn of the loop, and signals are handled in a later one, so none is lost.
#include "api/http/worker.h"
#include "service/base/clock.h"

// A worker gives one slice to one request between two runs of the daemon.
#define SLICE_US 200

void request_wait(struct request *request, uint64_t topics, uint64_t until_ms, request_step *next)
{
    connection_of(request)->exchange.wait = (struct wait){next, NULL, topics, until_ms};
}

// True while there is more to do.
static bool work_one_slice(struct request *request, bool (*work)(struct request *))
{
    uint64_t slice_ends = clock_now_us() + SLICE_US;
    while (work(request))
        if (clock_now_us() >= slice_ends)
            return true;
    return false;
}

void request_work(struct request *request, bool (*work)(struct request *), request_step *next)
{
    if (work_one_slice(request, work))
        connection_of(request)->exchange.wait = (struct wait){.next = next, .work = work};
    else
        next(request);
}

bool request_is_stopping(const struct request *request)
{
    return connection_of(request)->worker->server->stopping;
}

static void enlist(struct connection *connection)
{
    struct worker *worker = connection->worker;
    const struct wait *wait = &connection->exchange.wait;
    connection_set_aside(connection, wait->work ? &worker->working : &worker->waiting);
    if (!wait->work)
        worker->first_wait_ends = MIN(worker->first_wait_ends, wait->until);
    if (connection->peer_has_closed && exchange_waits_for_others(&connection->exchange))
        connection_drop(connection);
}

bool park_if_asked(struct connection *connection)
{
    if (!connection->exchange.wait.next)
        return false;
    MHD_suspend_connection(connection->handle);
    connection->is_suspended = true;
    enlist(connection);
    return true;
}

void park_end(struct connection *connection)
{
    if (!connection->is_suspended)
        return;
    connection->is_suspended = false;
    connection->exchange.wait = (struct wait){0};
    connection_start_transfer(connection);
    MHD_resume_connection(connection->handle);
    connection->worker->must_run = true;
}

static void run_step(struct connection *connection)
{
    struct exchange *exchange = &connection->exchange;
    struct wait wait = exchange->wait;
    exchange->wait = (struct wait){0};
    if (wait.work)
        request_work(&exchange->request, wait.work, wait.next);
    else if (exchange->stream)
        stream_step(connection, wait.next);
    else
        wait.next(&exchange->request);

    if (exchange->wait.next)
        enlist(connection);
    else
        park_end(connection);
}

static void run_waiting(struct worker *worker, uint64_t topics)
{
    // Set apart first, since a step that waits again goes back into the same list.
    struct link due;
    list_init(&due);
    worker->first_wait_ends = CLOCK_NEVER;
    LIST_EACH (link, &worker->waiting) {
        const struct wait *wait = &connection_at(link)->exchange.wait;
        if ((wait->topics & topics) || wait->until <= worker->now)
            list_move_to_end(&due, link);
        else
            worker->first_wait_ends = MIN(worker->first_wait_ends, wait->until);
    }
    LIST_EACH (link, &due)
        run_step(connection_at(link));
}

uint64_t park_run(struct worker *worker, uint64_t topics)
{
    if (topics || worker->first_wait_ends <= worker->now)
        run_waiting(worker, topics);
    if (!list_is_empty(&worker->working))
        run_step(connection_at(worker->working.next));
    return list_is_empty(&worker->working) ? worker->first_wait_ends : worker->now;
}
