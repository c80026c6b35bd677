// The inside of the server, for the files of this directory.
//
// Each worker drives its own daemon from its own loop, and owns its connections: nothing in a
// `worker` or a `connection` is shared unless it is atomic.
#pragma once

#include <microhttpd.h>
#include <pthread.h>
#include <stdalign.h>

#include "api/http/server.h"
#include "service/base/list.h"

// libmicrohttpd clears it on each request and reads uploads in halves of it: a smaller one slows
// large uploads, a larger one slows small requests. It also bounds the size of a request's head.
#define CONNECTION_POOL_BYTES (16 * KIB)
#define REPLY_HEADERS_MAX 16
#define SPENT_REPLIES_MAX 128
// At the connection limit, one that has been idle this long is dropped before a slow transfer is.
#define IDLE_BEFORE_SLOW_MS 1000

// Something in a worker's own epoll set.
struct watch {
    void (*ready)(struct watch *watch);
    int fd;
};

struct listener {
    struct watch watch;
    struct server *server;
    struct address address;
};

struct worker {
    alignas(CACHE_LINE) struct server *server;
    unsigned index;
    pthread_t thread;
    bool has_thread;
    struct MHD_Daemon *daemon;
    int epoll_fd;
    struct watch signals;  // an eventfd
    struct watch arrivals; // a pipe of `struct arrival`
    int arrivals_writer;
    uint64_t now;  // in milliseconds, as of the start of this turn of the loop
    bool must_run; // the daemon has work that no event will announce
    // Requests that have arrived in full: in this turn, and in the last one that had any.
    unsigned completed, completed_before;
    struct cache_upcoming upcoming;                        // the keys of those that were put off
    struct MHD_Response *spent_replies[SPENT_REPLIES_MAX]; // see reply_retire
    unsigned spent_count;
    // Sockets that the daemon has been given and has not announced, and how many of them replace
    // another. Version 1.0 announces them only when it next runs.
    size_t unannounced, replacements;

    // Each connection is in one of these. The first three are in order of `since`.
    struct link idle;         // between requests, or with its head unfinished
    struct link transferring; // receiving a body or sending a reply
    struct link lingering;    // closed by the daemon while the client may still be sending
    struct link waiting;      // for a topic or a time
    struct link working;      // for its next slice of time
    struct link dropped;      // for the daemon to notice
    uint64_t first_wait_ends; // no later than any `wait.until`
    uint64_t stop_seen_at;    // 0 until it knows that the server is stopping
    uint64_t accept_again_at; // 0 unless the listeners are paused
    uint64_t warn_again_at;   // about failing to accept

    // For other threads.
    alignas(CACHE_LINE) _Atomic uint64_t signalled_topics;
    _Atomic size_t connection_count, slow_count;
    _Atomic uint64_t idle_since; // of the first in `idle`, or CLOCK_NEVER
};

struct server {
    const struct config *config;
    struct cache *cache;
    struct server_handler handler;
    struct listener listeners[ADDRESSES_MAX]; // the first worker's
    size_t listener_count;
    struct worker *workers;
    size_t worker_count;
    _Atomic bool stopping;
    _Atomic bool has_stopped_accepting; // follows `stopping`, after the last hand-over

    size_t budget_limit;
    alignas(CACHE_LINE) _Atomic size_t budget_reserved;
    _Atomic size_t small_body_bytes;        // too small for the budget, yet not the cache's
    _Atomic uint64_t budget_wanted_until;   // a request has lately found it full
    _Atomic uint64_t budget_alarm_again_at; // about its being overrun
    _Atomic(struct connection *) budget_overdrawn_by;
    _Atomic uint64_t refused, dropped;
};

// What lasts for one request. It starts as zeroes.
struct exchange {
    struct request request;
    enum {
        EXCHANGE_NONE,
        EXCHANGE_HEAD,
        EXCHANGE_BODY,
        EXCHANGE_PUT_OFF, // complete, and to be answered in the next turn
        EXCHANGE_ANSWER,
    } phase;
    request_step *answer; // runs when the request is complete
    struct body_rules body_rules;
    struct buffer joined_lists[2]; // If-Match and If-None-Match, when sent on several lines

    struct wait {
        request_step *next; // set while the request waits or works
        bool (*work)(struct request *request);
        uint64_t topics, until;
    } wait;

    size_t reserved, small_body_bytes;
    uint64_t gives_up_at; // on the budget

    struct MHD_Response *response;
    struct entry *entry; // the value being sent
    request_step *stream;
    size_t reply_length, output_sent;
    bool stream_has_ended;
    unsigned header_count;

    // The pace of the transfer; see deadlines.c.
    uint64_t bytes_moved, bytes_sampled, bytes_at_progress;
    uint64_t keeps_pace_until, stalls_at;
};

struct connection {
    struct exchange exchange;
    struct {
        const char *name, *value;
    } headers[REPLY_HEADERS_MAX];
    struct worker *worker;
    struct MHD_Connection *handle; // NULL while lingering
    struct watch watch;
    struct link link;
    uint64_t since;
    uint64_t linger_ends;
    bool is_on_unix_socket, is_suspended, is_slow, is_dropped;
    bool peer_has_closed, must_linger;
    alignas(max_align_t) char state[];
};

static inline struct connection *connection_of(const struct request *request)
{
    return CONTAINER_OF(request, struct connection, exchange.request);
}

static inline struct connection *connection_at(const struct link *link)
{
    return CONTAINER_OF(link, struct connection, link);
}

// Such a request is pointless once its client has gone. One that waits for room to store what the
// client sent, or that has work to do, is not.
static inline bool exchange_waits_for_others(const struct exchange *exchange)
{
    return (exchange->wait.topics & ~TOPIC_BUDGET) != 0;
}

// worker.c
bool worker_init(struct worker *worker, struct server *server, unsigned index);
void *worker_run(void *argument);
void worker_free(struct worker *worker);
bool worker_watch(struct worker *worker, struct watch *watch, uint32_t events);
void worker_unwatch(struct worker *worker, struct watch *watch);

// listener.c
bool listeners_open(struct server *server);
void listeners_log(const struct server *server);
void listeners_close(struct server *server);

// accept.c: these two run on the first worker's thread.
bool accept_resume(struct server *server);
void accept_stop(struct server *server);
// Each worker runs these for itself; the second after its daemon has run.
void accept_arrivals(struct watch *watch);
void accept_settle(struct worker *worker);

// connection.c
void connection_notify(void *context, struct MHD_Connection *handle, void **socket_context,
                       enum MHD_ConnectionNotificationCode code);
void connection_mark_slow(struct connection *connection, bool is_slow);
// Moves it to the end of one of its worker's lists, unless it has been dropped.
void connection_enter(struct connection *connection, struct link *list);
void connection_rest(struct connection *connection);
// Takes it out of the transfers, into `list`.
void connection_set_aside(struct connection *connection, struct link *list);
// The daemon misses an end of input that comes together with data. Call this after it has read.
void connection_repeat_end_of_input(const struct connection *connection);
// It stays valid until the daemon next runs.
void connection_drop(struct connection *connection);
// Also discards what the kernel still holds for a client that is not reading.
void connection_reset(struct connection *connection);

// deadlines.c
void connection_start_transfer(struct connection *connection);
// Drops the one that will be missed least.
void connections_make_way(struct worker *worker);
// Applies the deadlines, and returns the next.
uint64_t connections_sweep(struct worker *worker);

// exchange.c
enum MHD_Result exchange_handle(void *context, struct MHD_Connection *handle, const char *url,
                                const char *method, const char *version, const char *upload,
                                size_t *upload_size, void **request_context);
void exchange_complete(void *context, struct MHD_Connection *handle, void **request_context,
                       enum MHD_RequestTerminationCode code);

// head.c: fills in the request, or replies with what is wrong.
void head_read(struct connection *connection, const char *url, const char *method,
               const char *version);

// park.c
// Call from the daemon's callbacks, after a step. True if the request now waits or works.
bool park_if_asked(struct connection *connection);
void park_end(struct connection *connection);
// Runs the steps that are due, and returns when the next is.
uint64_t park_run(struct worker *worker, uint64_t topics);

// reply.c
// Takes a reply that has ended, to be freed just before the worker builds another. That one then
// gets the same blocks while they are in the processor's cache, and a burst is sent sooner.
void reply_retire(struct connection *connection);
// False if there was none.
bool reply_free_retired(struct worker *worker);
// Runs a stream's step.
void stream_step(struct connection *connection, request_step *step);

// budget.c
size_t budget_used(const struct server *server);
// Sets the request's share, whether or not there is room.
void budget_set(struct connection *connection, size_t bytes);
// Whether removed values hold so much memory that their readers must go now, whatever their pace.
// If so, the other workers are woken to find the same.
bool budget_is_overrun(struct worker *worker);
// Whether this transfer keeps a large removed value in memory.
bool budget_is_pinned_by(const struct connection *connection);
// Whether the budget calls for dropping this transfer as too slow.
bool budget_sheds(const struct connection *connection);
