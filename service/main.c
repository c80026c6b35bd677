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
#include "service/base/signals.h"
#include "service/store/embedded.h"

#define EXIT_BAD_OPTION 2

// Streams and waits then look at their tokens again.
static void wake_waiters(void *server)
{
    server_wake_all(server);
}

static bool start_reloading(struct api *api, struct tls *tls, struct reloader **reloader)
{
    struct reload_group files[] = {tls_reload_group(tls, api->config),
                                   gate_reload_group(api->gate, wake_waiters, api->server)};
    *reloader = reloader_start(files, COUNT_OF(files));
    if (!*reloader)
        log_write(LOG_ERROR, "cannot start a thread: %s", strerror(errno));
    return *reloader != NULL;
}

static bool start(struct api *api, struct tls *tls, struct reloader **reloader)
{
    const struct config *config = api->config;
    api->store = embedded_open(config, signals_stop_is_pending);
    if (!api->store)
        return false;
    api->crew = crew_create(config->threads);
    api->traffic = traffic_create(config->threads);
    if (!api->crew || !api->traffic) {
        log_write(LOG_ERROR, "cannot start: out of memory");
        return false;
    }
    struct server_handler handler = api_handler(api);
    api->server = server_create(config, &handler,
                                (struct server_protocols){&http1_transport, &http2_transport, tls});
    if (!api->server || !start_reloading(api, tls, reloader))
        return false;
    // Only a journal takes long to load, and meanwhile health checks must be answered.
    const struct store_type *store = api->store->type;
    if (config->data_dir)
        return server_start(api->server) && store->load(api->store) != LOAD_FAILED;
    return store->load(api->store) != LOAD_FAILED && server_start(api->server);
}

static void stop(struct api *api)
{
    if (!api->store)
        return;
    api->store->type->begin_stop(api->store);
    if (api->server)
        server_stop(api->server);
    api->store->type->stop(api->store);
    crew_destroy(api->crew);
    if (api->server)
        server_destroy(api->server);
    api->store->type->destroy(api->store);
    free(api->traffic);
}

static void reload(void *reloader)
{
    reloader_hurry(reloader);
}

static bool serve(const struct config *config, struct tls *tls, struct gate *gate)
{
    signals_hold_stop();
    if (!log_start()) {
        log_write(LOG_ERROR, "cannot start a thread: %s", strerror(errno));
        log_finish();
        return false;
    }

    static struct api api;
    api.config = config;
    api.gate = gate;
    api.started_ms = clock_now_ms();
    struct reloader *reloader = NULL;
    bool started = start(&api, tls, &reloader);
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
    return config->may_work_later ? EXIT_FAILURE : EXIT_BAD_OPTION;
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
    struct gate *gate = NULL;
    int status;
    if (!config_complete(config, &machine) ||
        (config_has_tokens(config) && !(gate = gate_create(config))) ||
        (config->tls_cert.path && !(tls = tls_create(config))))
        status = refuse_options(config);
    else
        status = serve(config, tls, gate) ? EXIT_SUCCESS : EXIT_FAILURE;
    tls_destroy(tls);
    gate_destroy(gate);
    return status;
}

int main(int argc, char **argv)
{
    signals_disarm();
    static struct config config;
    int status = config_parse(&config, argc, argv) ? run(&config) : refuse_options(&config);
    config_free(&config);
    return status;
}
