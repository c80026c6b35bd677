// A thread with a loop of its own, and the connections that it has been handed. Nothing in it is
// shared unless it is atomic.
#pragma once

#include "api/server/exchange.h"

enum {
    TRANSPORT_HTTP1,
    TRANSPORT_HTTP2,
    TRANSPORTS,
};

// What all the workers have in common.
struct crew {
    const struct config *config;
    struct server_handler handler;
    const struct transport *transports[TRANSPORTS];
    struct tls *tls;
    struct budget budget;
    struct worker *workers;
    size_t worker_count;
    _Atomic bool is_stopping;
    _Atomic bool has_stopped_accepting; // follows `is_stopping`, after the last hand-over
    _Atomic uint64_t alarm_again_at;    // about the budget's being overrun
};

// A connection on its way from the thread that accepts.
struct arrival {
    int fd; // or -1, only to have a descriptor freed
    uint16_t is_on_unix_socket, replaces_another;
};

struct worker {
    struct connections connections;
    struct exchanges exchanges;
    struct crew *crew;
    struct loop loop;
    void *instances[TRANSPORTS];
    struct watch arrivals; // a pipe of `struct arrival`
    int arrivals_writer;
    uint64_t stop_seen_at; // 0 until it knows that the last connection has come
    _Atomic bool must_wake_waiting;
    pthread_t thread;
    bool has_thread;
};

// Logs why, if it fails. Either way it must be freed.
bool worker_init(struct worker *worker, struct crew *crew, unsigned index);
void worker_free(struct worker *worker);
// The thread's function. It returns once the server has stopped and its last request has ended.
void *worker_run(void *argument);
// For its own thread.
void worker_adopt(struct worker *worker, struct arrival arrival);

// These are for any thread. The first is false when the worker is too far behind.
bool worker_send(struct worker *worker, struct arrival arrival);
// Has each worker take a turn.
void crew_ring(struct crew *crew);
