#include "api/http1/daemon.h"

#include <limits.h>
#include <stdlib.h>

#include "api/http1/quirks.h"

#define CLIENTS_PER_DAEMON 256
#define FIELDS_BYTES (2 * KIB)

void daemon_wake(struct daemon *daemon)
{
    if (list_is_empty(&daemon->in_due))
        list_move_to_end(&daemon->home->due, &daemon->in_due);
}

static void wake_on_event(struct watch *watch, uint32_t events)
{
    (void)events;
    daemon_wake(CONTAINER_OF(watch, struct daemon, watch));
}

static void wake_on_time(struct timer *timer)
{
    daemon_wake(CONTAINER_OF(timer, struct daemon, doze_ends));
}

// The target is taken as it came, so decoding it would be wasted.
static size_t leave_encoded(void *context, struct MHD_Connection *handle, char *text)
{
    (void)context;
    (void)handle;
    return strlen(text);
}

// It will not start without a source of certificates, but each session is given its own: see tls.h.
static int offer_no_certificate(void)
{
    return -1;
}

// Turbo reads a new connection at once, since its first bytes have come, and leaves the socket as
// it is when it closes its descriptor, so that a copy can go on. But it would end TLS with no
// goodbye.
static struct MHD_Daemon *start_library(struct daemon *daemon)
{
    bool has_tls = daemon->home->exchanges->config->tls_cert.path;
    const struct daemon_callbacks *callbacks = daemon->home->callbacks;
    struct MHD_OptionItem tls[] = {
        {has_tls ? MHD_OPTION_HTTPS_CERT_CALLBACK : MHD_OPTION_END, 0, offer_no_certificate},
        {MHD_OPTION_END, 0, NULL},
    };
    unsigned flags = MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME |
                     (has_tls ? MHD_USE_TLS : MHD_USE_TURBO);
    // clang-format off
    return MHD_start_daemon(flags, 0, NULL, NULL, callbacks->request, daemon,
        MHD_OPTION_URI_LOG_CALLBACK, callbacks->line, daemon,
        MHD_OPTION_NOTIFY_COMPLETED, callbacks->completed, daemon,
        MHD_OPTION_NOTIFY_CONNECTION, callbacks->connection, daemon,
        MHD_OPTION_UNESCAPE_CALLBACK, leave_encoded, NULL,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_POOL_BYTES,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)INT_MAX, // the limit and the deadlines are ours
        MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1,
        MHD_OPTION_ARRAY, tls,
        MHD_OPTION_END);
    // clang-format on
}

static void stop(struct daemon *daemon)
{
    struct loop *loop = daemon->home->exchanges->loop;
    loop_forget(loop, &daemon->watch);
    timer_cancel(&loop->timers, &daemon->doze_ends);
    if (daemon->handle)
        MHD_stop_daemon(daemon->handle);
    list_remove(&daemon->in_all);
    list_remove(&daemon->in_due);
    free(daemon);
}

static struct daemon *start(struct daemons *daemons)
{
    struct daemon *daemon = malloc(sizeof *daemon);
    if (!daemon)
        return NULL;
    *daemon = (struct daemon){
        .home = daemons, .watch.ready = wake_on_event, .doze_ends.fire = wake_on_time};
    list_init(&daemon->in_all);
    list_init(&daemon->in_due);
    list_init(&daemon->unannounced);
    list_init(&daemon->hung_up);
    daemon->handle = start_library(daemon);
    if (daemon->handle)
        daemon->watch.fd = MHD_get_daemon_info(daemon->handle, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    if (!daemon->handle || !loop_watch(daemons->exchanges->loop, &daemon->watch, EPOLLIN)) {
        stop(daemon);
        return NULL;
    }
    list_move_to_end(&daemons->all, &daemon->in_all);
    return daemon;
}

bool daemons_open(struct daemons *daemons, struct exchanges *exchanges,
                  const struct daemon_callbacks *callbacks)
{
    *daemons = (struct daemons){.exchanges = exchanges, .callbacks = callbacks};
    list_init(&daemons->all);
    list_init(&daemons->due);
    return buffer_room(&daemons->fields, FIELDS_BYTES) && start(daemons);
}

void daemons_close(struct daemons *daemons)
{
    LIST_EACH (link, &daemons->all)
        stop(CONTAINER_OF(link, struct daemon, in_all));
    buffer_free(&daemons->fields);
}

struct daemon *daemons_choose(struct daemons *daemons)
{
    LIST_EACH (link, &daemons->all) {
        struct daemon *daemon = CONTAINER_OF(link, struct daemon, in_all);
        if (daemon->clients < CLIENTS_PER_DAEMON)
            return daemon;
    }
    return start(daemons) ?: CONTAINER_OF(daemons->all.previous, struct daemon, in_all);
}

static void run(struct daemon *daemon)
{
    struct daemons *home = daemon->home;
    home->burst_before = home->burst ?: home->burst_before;
    home->burst = 0;
    daemon->has_progressed = daemon->has_late_reply = false;
    daemon->runs++;
    MHD_run(daemon->handle);
    home->callbacks->ran(daemon);
}

static void serve(struct daemon *daemon)
{
    struct loop *loop = daemon->home->exchanges->loop;
    list_remove(&daemon->in_due);
    run(daemon);
    if (daemon->has_late_reply)
        run(daemon);

    // With a dozing client it always claims to have more to do, so its word is not taken then.
    MHD_UNSIGNED_LONG_LONG unused;
    if (daemon->dozing ? daemon->has_progressed : MHD_get_timeout(daemon->handle, &unused))
        daemon_wake(daemon);
    if (daemon->dozing && !daemon->doze_ends.is_set)
        timer_set(&loop->timers, &daemon->doze_ends, loop->now + DOZE_MAX_MS);
    if (!daemon->clients && &daemon->in_all != daemon->home->all.next)
        stop(daemon);
}

// One that is due again goes to the end of the list, and is left for the next call.
void daemons_run(struct daemons *daemons)
{
    const struct link *last = daemons->due.previous;
    LIST_EACH (link, &daemons->due) {
        bool is_last = link == last;
        serve(CONTAINER_OF(link, struct daemon, in_due));
        if (is_last)
            break;
    }
}
