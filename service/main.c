// Starts the parts in order, waits for a signal, and stops them in reverse.
#include <errno.h>
#include <stdlib.h>

#include "api/http1/http1.h"
#include "api/http1/probe.h"
#include "api/http2/http2.h"
#include "api/routes/api.h"
#include "api/server/tls.h"
#include "service/base/clock.h"
#include "service/base/log.h"
#include "service/base/memory.h"
#include "service/base/signals.h"

#define EXIT_BAD_OPTION 2

static void wake_subscribers(void *context)
{
    struct api *api = context;
    waitlist_wake_all(&api->subscribers);
}

static void wake_lease_waiters(void *context, uint64_t key_hash)
{
    struct api *api = context;
    for (size_t i = 0; i < LEASE_WAITLISTS; i++)
        if (!key_hash || i == key_hash % LEASE_WAITLISTS)
            waitlist_wake_all(&api->lease_waiters[i]);
}

static size_t memory_beside_cache(void *context)
{
    const struct api *api = context;
    struct history_usage events = history_usage(api->history);
    return server_usage(api->server).memory_bytes + events.bytes +
           events.readers * STREAM_BLOCK_BYTES;
}

static struct cache_options limits_of(const struct config *config)
{
    return (struct cache_options){config->max_memory, config->max_entries,
                                  (enum cache_policy)config->policy, config->threads};
}

static bool create_core(struct api *api)
{
    const struct config *config = api->config;
    struct cache_options limits = limits_of(config);
    api->cache = cache_create(&limits);
    if (!api->cache)
        return false;
    waitlist_init(&api->subscribers);
    for (size_t i = 0; i < LEASE_WAITLISTS; i++)
        waitlist_init(&api->lease_waiters[i]);
    cache_on(api->cache, CACHE_LEASE_ENDED, wake_lease_waiters, api);
    api->history = history_create(api->cache, config->event_buffer, wake_subscribers, api);
    api->traffic = traffic_create(config->threads);
    return api->history && api->traffic && ttl_monitor_init(&api->ttl, api->cache) &&
           capacity_monitor_init(&api->capacity, api->cache, config->max_entries,
                                 config->clear_factor) &&
           resident_monitor_init(&api->resident, api->cache, config->max_memory,
                                 memory_beside_cache, api);
}

static void open_for_clients(struct api *api)
{
    monitor_start(api->resident.monitor);
    monitor_start(api->ttl.monitor);
    monitor_start(api->capacity.monitor);
    api->is_loaded = true;
}

// A start counts as a subscriber, so that what lapsed meanwhile is kept for those that come back.
static bool load(struct api *api)
{
    history_attach(api->history, true);
    enum load_status status = journal_load(api->journal);
    history_detach(api->history, true);
    if (status == LOAD_DONE)
        open_for_clients(api);
    return status != LOAD_FAILED;
}

static bool start(struct api *api, struct tls *tls)
{
    const struct config *config = api->config;
    if (!create_core(api)) {
        log_write(LOG_ERROR, "cannot set up the cache: %s", strerror(errno));
        return false;
    }
    struct journal_options options = {config->data_dir, limits_of(config), signals_stop_is_pending};
    api->journal = config->data_dir ? journal_open(api->cache, &options) : NULL;
    if (config->data_dir && !api->journal)
        return false;
    struct server_handler handler = api_handler(api);
    api->server = server_create(config, &handler,
                                (struct server_protocols){&http1_transport, &http2_transport, tls});
    if (!api->server)
        return false;
    if (api->journal)
        return server_start(api->server) && load(api);
    open_for_clients(api);
    return server_start(api->server);
}

// The monitors wake each other and the workers, so all are stopped before any is destroyed. The
// cache is left to the kernel, which frees millions of entries far sooner than free() would.
static void stop(struct api *api)
{
    if (api->journal)
        journal_begin_stop(api->journal);
    if (api->server)
        server_stop(api->server);
    struct monitor *monitors[] = {api->capacity.monitor, api->ttl.monitor, api->resident.monitor};
    for (size_t i = 0; i < COUNT_OF(monitors) && api->server; i++)
        monitor_stop(monitors[i]);
    if (api->journal)
        journal_close(api->journal);
    for (size_t i = 0; i < COUNT_OF(monitors); i++)
        monitor_destroy(monitors[i]);
    if (api->server)
        server_destroy(api->server);
    if (api->history)
        history_destroy(api->history);
    free(api->traffic);
}

static void reload(void *reloader)
{
    reloader_hurry(reloader);
}

static bool serve(const struct config *config, struct tls *tls)
{
    signals_hold_stop();
    memory_configure(config->max_memory);
    struct reload_group files[] = {tls_reload_group(tls, config)};
    struct reloader *reloader = log_start() ? reloader_start(files, COUNT_OF(files)) : NULL;
    if (!reloader) {
        log_write(LOG_ERROR, "cannot start a thread: %s", strerror(errno));
        log_finish();
        return false;
    }

    static struct api api;
    api.config = config;
    api.started_ms = clock_now_ms();
    bool started = start(&api, tls);
    if (started)
        signals_await_stop(reload, reloader);
    reloader_stop(reloader);
    stop(&api);
    log_finish();
    return started;
}

static int refuse_options(const struct config *config)
{
    fprintf(stderr, "lapse: %s\n", config->error);
    return EXIT_BAD_OPTION;
}

static int run(struct config *config)
{
    if (config->help || config->version) {
        if (config->help)
            config_print_help(stdout);
        else
            puts("lapse " LAPSE_VERSION);
        return EXIT_SUCCESS;
    }
    log_configure((enum log_level)config->log_level, (enum log_format)config->log_format);
    if (config->health_check)
        return probe_health(config) ? EXIT_SUCCESS : EXIT_FAILURE;
    struct machine machine = machine_inspect();
    struct tls *tls = NULL;
    if (!config_complete(config, &machine) ||
        (config->tls_cert.path && !(tls = tls_create(config))))
        return refuse_options(config);
    bool has_served = serve(config, tls);
    tls_destroy(tls);
    return has_served ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    signals_disarm();
    static struct config config;
    int status = config_parse(&config, argc, argv) ? run(&config) : refuse_options(&config);
    config_free(&config);
    return status;
}
