// A worker's loop. libmicrohttpd's own thread pool is not used: it stalls when exactly 128
// connections are ready, shares connections out unevenly, and cannot wait for our timers.
#include "api/http/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "service/base/clock.h"
#include "service/base/log.h"
#include "service/base/memory.h"

#define EVENTS_PER_TURN 64
// The daemon looks at its own sockets in each turn. A worker that has no time to sleep looks at the
// rest once in this many, which is what a burst takes: reading, answering, sending.
#define TURNS_PER_POLL 3
// Of the five seconds that a stop may take, the rest is for the journal.
#define STOP_DEADLINE_MS 3500
#define TLS_VERSIONS "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

bool worker_watch(struct worker *worker, struct watch *watch, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = watch};
    return epoll_ctl(worker->epoll_fd, EPOLL_CTL_ADD, watch->fd, &event) == 0;
}

void worker_unwatch(struct worker *worker, struct watch *watch)
{
    epoll_ctl(worker->epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
}

// The daemon's own decoder would cut a key at %00 and pass a broken escape.
static size_t leave_encoded(void *context, struct MHD_Connection *handle, char *text)
{
    (void)context;
    (void)handle;
    return strlen(text);
}

static void clear_signals(struct watch *watch)
{
    eventfd_t count;
    eventfd_read(watch->fd, &count);
}

static struct MHD_Daemon *start_daemon(struct worker *worker)
{
    const struct config *config = worker->server->config;
    struct MHD_OptionItem tls[] = {
        {config->tls_cert.length ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0,
         config->tls_cert.data},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, config->tls_key.data},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_VERSIONS},
        {MHD_OPTION_END, 0, NULL},
    };
    unsigned flags = MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME |
                     (config->tls_cert.length ? MHD_USE_TLS : 0);
    // clang-format off
    return MHD_start_daemon(flags, 0, NULL, NULL, exchange_handle, worker,
        MHD_OPTION_NOTIFY_COMPLETED, exchange_complete, worker,
        MHD_OPTION_NOTIFY_CONNECTION, connection_notify, worker,
        MHD_OPTION_UNESCAPE_CALLBACK, leave_encoded, NULL,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_POOL_BYTES,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)INT_MAX, // the limit and the deadlines are ours
        MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1,
        MHD_OPTION_ARRAY, tls,
        MHD_OPTION_END);
    // clang-format on
}

bool worker_init(struct worker *worker, struct server *server, unsigned index)
{
    int arrivals[2] = {-1, -1};
    bool has_pipe = pipe2(arrivals, O_CLOEXEC | O_NONBLOCK) == 0;
    *worker = (struct worker){
        .server = server,
        .index = index,
        .epoll_fd = epoll_create1(EPOLL_CLOEXEC),
        .signals = {clear_signals, eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)},
        .arrivals = {accept_arrivals, arrivals[0]},
        .arrivals_writer = arrivals[1],
        .first_wait_ends = CLOCK_NEVER,
        .idle_since = CLOCK_NEVER,
    };
    struct link *lists[] = {&worker->idle,    &worker->transferring, &worker->lingering,
                            &worker->waiting, &worker->working,      &worker->dropped};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        list_init(lists[i]);
    if (has_pipe && worker_watch(worker, &worker->signals, EPOLLIN) &&
        worker_watch(worker, &worker->arrivals, EPOLLIN))
        worker->daemon = start_daemon(worker);
    if (!worker->daemon)
        log_write(LOG_ERROR, "cannot set up a worker: %s", strerror(errno));
    return worker->daemon != NULL;
}

void worker_free(struct worker *worker)
{
    if (worker->daemon)
        MHD_stop_daemon(worker->daemon);
    while (reply_free_retired(worker))
        continue;
    close(worker->epoll_fd);
    close(worker->signals.fd);
    close(worker->arrivals.fd);
    close(worker->arrivals_writer);
}

static void handle_watches(struct worker *worker)
{
    struct epoll_event events[EVENTS_PER_TURN];
    int count = epoll_wait(worker->epoll_fd, events, EVENTS_PER_TURN, 0);
    for (int i = 0; i < count; i++) {
        struct watch *watch = events[i].data.ptr;
        watch->ready(watch);
    }
}

// Returns when the stop next needs attention.
static uint64_t advance_stop(struct worker *worker)
{
    if (worker->index == 0 && !worker->stop_seen_at)
        accept_stop(worker->server);
    if (!worker->server->has_stopped_accepting)
        return CLOCK_NEVER;
    if (!worker->stop_seen_at)
        worker->stop_seen_at = worker->now;
    uint64_t deadline = worker->stop_seen_at + STOP_DEADLINE_MS;
    if (worker->now < deadline)
        return deadline;
    struct link *lists[] = {&worker->idle, &worker->transferring, &worker->lingering,
                            &worker->waiting, &worker->working};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        LIST_EACH (link, lists[i])
            connection_drop(connection_at(link));
    return CLOCK_NEVER;
}

// All that is not the daemon's work. Returns when there will be more.
static uint64_t attend(struct worker *worker, bool has_events)
{
    if (has_events)
        handle_watches(worker);
    uint64_t topics = worker->signalled_topics ? atomic_exchange(&worker->signalled_topics, 0) : 0;
    if (topics & TOPIC_FREED)
        memory_merge_small_blocks();
    uint64_t stop_due = worker->server->stopping ? advance_stop(worker) : CLOCK_NEVER;
    if (worker->accept_again_at && worker->accept_again_at <= worker->now)
        accept_resume(worker->server);
    uint64_t park_due = park_run(worker, topics & ~TOPIC_FREED);
    uint64_t sweep_due = connections_sweep(worker);
    uint64_t due = MIN(stop_due, MIN(park_due, sweep_due));
    return worker->accept_again_at ? MIN(due, worker->accept_again_at) : due;
}

static int timeout_until(struct worker *worker, uint64_t due)
{
    MHD_UNSIGNED_LONG_LONG unused;
    if (worker->must_run || due <= worker->now ||
        MHD_get_timeout(worker->daemon, &unused) == MHD_YES)
        return 0;
    return due == CLOCK_NEVER ? -1 : (int)MIN(due - worker->now, INT_MAX);
}

void *worker_run(void *argument)
{
    struct worker *worker = argument;
    pthread_setname_np(pthread_self(), "worker");
    struct pollfd sources[] = {
        {MHD_get_daemon_info(worker->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd, POLLIN, 0},
        {worker->epoll_fd, POLLIN, 0},
    };
    uint64_t due = 0, turns = 0;
    while (!worker->stop_seen_at || worker->connection_count || !list_is_empty(&worker->dropped)) {
        int timeout = timeout_until(worker, due);
        bool polls = timeout != 0 || ++turns % TURNS_PER_POLL == 0;
        if (polls)
            poll(sources, COUNT_OF(sources), timeout);
        worker->now = clock_now_ms();
        worker->must_run = false;
        worker->completed_before = worker->completed ?: worker->completed_before;
        worker->completed = 0;
        MHD_run(worker->daemon);
        cache_fetch_upcoming(worker->server->cache, &worker->upcoming);
        accept_settle(worker);
        due = attend(worker, polls && sources[1].revents);
    }
    return NULL;
}
