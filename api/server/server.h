// The server: listeners, and worker threads that take requests from a transport to a handler. It
// knows neither an HTTP library nor the cache.
#pragma once

#include "api/server/request.h"
#include "service/config/config.h"

struct loop;
struct server;
struct tls;
struct transport;

// What the overload budget must know of the memory behind the handler.
struct server_burden {
    size_t removed_bytes; // values that have been removed and still have readers
    size_t lease_bytes;
    size_t unused_bytes; // room under the cache's limit that nothing takes
};

// The most keys in one call of `prefetch`.
#define SERVER_PREFETCH_MAX 32

// These run on the workers' threads. The last three may be NULL.
struct server_handler {
    void *context;
    size_t state_size;
    // The first step. A request with a malformed head has its reply already.
    void (*begin)(void *context, struct request *request);
    // Follows each begin, however the request ended.
    void (*end)(void *context, struct request *request);
    // Asked in most turns of a worker's loop, and by server_usage.
    struct server_burden (*burden)(void *context);
    // Whether the reply that is being sent keeps a removed value in memory.
    bool (*keeps_removed_value)(void *context, const struct request *request);
    // The requests with these keys are about to be answered.
    void (*prefetch)(void *context, const struct text *keys, size_t count);
    // The worker has served what was ready, and may now sleep. No step runs until its next turn.
    void (*turn_ended)(void *context, unsigned worker);
    // A connection has closed and its memory is free.
    void (*closed)(void *context);
};

struct server_usage {
    size_t connections;
    size_t budget_bytes, budget_limit;
    uint64_t refused, dropped; // requests answered 503, and transfers cut, for the budget
    size_t memory_bytes;       // an estimate of all that clients make the process hold
};

// What it speaks on every listener. A connection's first bytes decide between the two.
struct server_protocols {
    const struct transport *http1, *http2;
    struct tls *tls; // or NULL
};

// Binds the addresses. Logs why, and returns NULL, if it cannot. `config` outlives the server.
struct server *server_create(const struct config *config, const struct server_handler *handler,
                             struct server_protocols protocols);
// A worker's loop, for watches and timers of the handler's. Only that worker may use it once the
// server has started.
struct loop *server_loop(struct server *server, unsigned worker);
// Starts the workers, and logs each address.
bool server_start(struct server *server);
// Stops accepting, ends streams and waits, and gives requests in flight a few seconds to finish.
void server_stop(struct server *server);
// It has been stopped, and no other thread is waking its waiters.
void server_destroy(struct server *server);

// These are for any thread, and never block.
// Runs the next step of every request that is in request_wait.
void server_wake_all(struct server *server);
struct server_usage server_usage(const struct server *server);
// Whether the overload budget has room for another lease.
bool server_may_lease(const struct server *server);
