#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "api/http/worker.h"
#include "service/base/log.h"

// Even a tiny cache takes a few uploads at a time.
#define BUDGET_MIN (4 * MIB)
// What GnuTLS holds for a session, roughly.
#define TLS_SESSION_BYTES (24 * KIB)

struct server *server_create(const struct config *config, struct cache *cache,
                             const struct server_handler *handler)
{
    struct server *server = aligned_alloc(CACHE_LINE, sizeof *server);
    struct worker *workers = aligned_alloc(CACHE_LINE, config->threads * sizeof *workers);
    if (!server || !workers) {
        log_write(LOG_ERROR, "cannot start the server: out of memory");
        free(server);
        free(workers);
        return NULL;
    }
    *server = (struct server){
        .config = config,
        .cache = cache,
        .handler = *handler,
        .workers = workers,
        .budget_limit = MAX(config->max_memory / 4, BUDGET_MIN),
    };
    bool ready = true;
    for (; ready && server->worker_count < config->threads; server->worker_count++)
        ready = worker_init(&workers[server->worker_count], server, (unsigned)server->worker_count);
    if (!ready || !listeners_open(server)) {
        server_destroy(server);
        return NULL;
    }
    return server;
}

bool server_start(struct server *server)
{
    int error = accept_resume(server) ? 0 : errno;
    for (size_t i = 0; !error && i < server->worker_count; i++) {
        struct worker *worker = &server->workers[i];
        error = pthread_create(&worker->thread, NULL, worker_run, worker);
        worker->has_thread = !error;
    }
    if (error)
        log_write(LOG_ERROR, "cannot start the workers: %s", strerror(error));
    else
        listeners_log(server);
    return !error;
}

void server_stop(struct server *server)
{
    server->stopping = true;
    server_signal(server, UINT64_MAX);
    for (size_t i = 0; i < server->worker_count; i++)
        if (server->workers[i].has_thread)
            pthread_join(server->workers[i].thread, NULL);
}

void server_destroy(struct server *server)
{
    listeners_close(server);
    for (size_t i = 0; i < server->worker_count; i++)
        worker_free(&server->workers[i]);
    free(server->workers);
    free(server);
}

void server_signal(struct server *server, uint64_t topics)
{
    for (size_t i = 0; i < server->worker_count; i++) {
        struct worker *worker = &server->workers[i];
        if (atomic_fetch_or(&worker->signalled_topics, topics) == 0)
            eventfd_write(worker->signals.fd, 1);
    }
}

struct server_usage server_usage(const struct server *server)
{
    struct server_usage usage = {
        .budget_bytes = budget_used(server),
        .budget_limit = server->budget_limit,
        .refused = server->refused,
        .dropped = server->dropped,
    };
    for (size_t i = 0; i < server->worker_count; i++)
        usage.connections += server->workers[i].connection_count;
    size_t each = CONNECTION_POOL_BYTES + sizeof(struct connection) + server->handler.state_size +
                  (server->config->tls_cert.length ? TLS_SESSION_BYTES : 0);
    usage.memory_bytes = usage.connections * each + usage.budget_bytes + server->small_body_bytes;
    return usage;
}
