#include "api/server/server.h"

#include <stdlib.h>

#include "api/server/accept.h"
#include "service/base/log.h"

// What the libraries hold for a connection, roughly.
#define CONNECTION_BYTES (34 * KIB)
#define TLS_SESSION_BYTES (24 * KIB)

struct server {
    struct crew crew;
    struct acceptor acceptor;
    struct worker workers[];
};

static void free_server(struct server *server)
{
    for (size_t i = 0; i < server->crew.worker_count; i++)
        worker_free(&server->workers[i]);
    free(server);
}

struct server *server_create(const struct config *config, const struct server_handler *handler,
                             struct server_protocols protocols)
{
    struct server *server = aligned_alloc(alignof(struct server),
                                          sizeof *server + config->threads * sizeof(struct worker));
    if (!server) {
        log_write(LOG_ERROR, "cannot start the server: out of memory");
        return NULL;
    }
    struct crew *crew = &server->crew;
    *crew = (struct crew){.config = config,
                          .handler = *handler,
                          .transports = {protocols.http1, protocols.http2},
                          .tls = protocols.tls,
                          .workers = server->workers};
    budget_init(&crew->budget, config->max_memory, &crew->handler);
    for (unsigned i = 0; i < config->threads; i++) {
        crew->worker_count++;
        if (!worker_init(&server->workers[i], crew, i)) {
            free_server(server);
            return NULL;
        }
    }
    if (!acceptor_open(&server->acceptor, crew)) {
        server_destroy(server);
        return NULL;
    }
    return server;
}

struct loop *server_loop(struct server *server, unsigned worker)
{
    return &server->workers[worker].loop;
}

bool server_start(struct server *server)
{
    for (size_t i = 0; i < server->crew.worker_count; i++) {
        struct worker *worker = &server->workers[i];
        int error = pthread_create(&worker->thread, NULL, worker_run, worker);
        if (error) {
            log_write(LOG_ERROR, "cannot start the workers: %s", strerror(error));
            return false;
        }
        worker->has_thread = true;
    }
    listeners_log(&server->acceptor.listeners, server->crew.tls);
    return true;
}

void server_stop(struct server *server)
{
    server->crew.is_stopping = true;
    acceptor_stop(&server->acceptor);
    for (size_t i = 0; i < server->crew.worker_count; i++)
        if (server->workers[i].has_thread)
            pthread_join(server->workers[i].thread, NULL);
}

void server_destroy(struct server *server)
{
    acceptor_close(&server->acceptor);
    free_server(server);
}

void server_wake_all(struct server *server)
{
    for (size_t i = 0; i < server->crew.worker_count; i++)
        server->workers[i].must_wake_waiting = true;
    crew_ring(&server->crew);
}

struct server_usage server_usage(const struct server *server)
{
    const struct crew *crew = &server->crew;
    struct server_usage usage = {
        .budget_bytes = budget_used(&crew->budget),
        .budget_limit = crew->budget.limit,
        .refused = crew->budget.refused,
        .dropped = crew->budget.dropped,
    };
    for (size_t i = 0; i < crew->worker_count; i++)
        usage.connections += server->workers[i].connections.count;
    size_t each = CONNECTION_BYTES + sizeof(struct exchange) + crew->handler.state_size +
                  (crew->tls ? TLS_SESSION_BYTES : 0);
    usage.memory_bytes = usage.connections * each + usage.budget_bytes;
    return usage;
}

bool server_may_lease(const struct server *server)
{
    return budget_may_lease(&server->crew.budget);
}
