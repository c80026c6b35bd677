#include "service/monitor/monitor.h"

#include "service/base/clock.h"

static uint64_t step(void *context)
{
    struct monitor *monitor = context;
    if (monitor->type->process(monitor, &monitor->pass))
        return 0;
    cache_flush_records(monitor->cache);
    monitor->runs += monitor->pass.evicted > 0;
    monitor->pass = (struct monitor_pass){0};
    return monitor->type->next_due ? monitor->type->next_due(monitor) : CLOCK_NEVER;
}

bool monitor_init(struct monitor *monitor, const struct monitor_type *type, struct cache *cache)
{
    *monitor = (struct monitor){type, cache, .switching = PTHREAD_MUTEX_INITIALIZER};
    monitor->thread = background_create(type->name, step, monitor);
    return monitor->thread != NULL;
}

void monitor_destroy(struct monitor *monitor)
{
    background_destroy(monitor->thread);
    monitor->thread = NULL;
}

void monitor_set_running(struct monitor *monitor, bool running)
{
    pthread_mutex_lock(&monitor->switching);
    if (monitor->type->set_running)
        monitor->type->set_running(monitor, running);
    if (running) {
        background_start(monitor->thread);
    } else {
        background_stop(monitor->thread);
        monitor->pass = (struct monitor_pass){0};
    }
    pthread_mutex_unlock(&monitor->switching);
}

bool monitor_is_running(const struct monitor *monitor)
{
    return background_is_running(monitor->thread);
}

bool monitor_process(struct monitor *monitor, struct monitor_pass *pass)
{
    bool more = monitor->type->process(monitor, pass);
    monitor->runs += !more;
    return more;
}
