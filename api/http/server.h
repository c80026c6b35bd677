// The HTTP server: listeners, and a libmicrohttpd daemon on each of several worker threads.
#pragma once

#include "api/http/request.h"
#include "service/cache/cache.h"
#include "service/config/config.h"

struct server;

// These run on the workers' threads.
struct server_handler {
    void *context;
    size_t state_size;
    // The first step. A request with a malformed head has its reply already.
    void (*begin)(void *context, struct request *request);
    // Follows each begin, however the request ended.
    void (*end)(void *context, struct request *request);
    // A connection has closed and its memory is free.
    void (*closed)(void *context);
};

struct server_usage {
    size_t connections;
    size_t budget_bytes, budget_limit;
    uint64_t refused, dropped; // requests answered 503, and transfers cut, for the budget
    size_t memory_bytes;       // an estimate of all that clients make the process hold
};

// Binds the addresses. Logs why, and returns NULL, if it cannot. `config` outlives the server.
struct server *server_create(const struct config *config, struct cache *cache,
                             const struct server_handler *handler);
// Starts the workers, and logs each address.
bool server_start(struct server *server);
// Stops accepting, ends streams and waits, and gives requests in flight a few seconds to finish.
void server_stop(struct server *server);
// It has been stopped, and nothing will signal it again.
void server_destroy(struct server *server);

// These are for any thread.
// Runs the next step of the requests that wait for one of the topics. Never blocks.
void server_signal(struct server *server, uint64_t topics);
struct server_usage server_usage(const struct server *server);
// Whether the overload budget has room for another lease.
bool server_may_lease(const struct server *server);

// probe.c: whether the service that `config` describes answers /healthz. Logs why not.
bool server_probe(const struct config *config);
