#include "service/monitor/monitor.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "service/base/clock.h"

struct monitor {
    const struct monitor_type *type;
    void *context;
    pthread_t thread;
    int wake_fd, timer_fd;
    pthread_mutex_t switching; // keeps starts and stops in order
    pthread_mutex_t stepping;  // held by the thread during each step
    _Atomic bool running, woken, quitting;
    _Atomic uint64_t runs;
};

// A timer descriptor, because poll's own timeout may be late by a thousandth of its length and
// stands still while the machine sleeps.
static void sleep_until(struct monitor *monitor, uint64_t due_ms)
{
    struct itimerspec timer = {0};
    if (due_ms != CLOCK_NEVER) {
        uint64_t now_us = clock_now_us();
        if (due_ms * 1000 <= now_us)
            return;
        uint64_t wait_us = due_ms * 1000 - now_us;
        timer.it_value.tv_sec = (time_t)(wait_us / 1000000);
        timer.it_value.tv_nsec = (long)(wait_us % 1000000 * 1000);
    }
    timerfd_settime(monitor->timer_fd, 0, &timer, NULL);
    struct pollfd sources[] = {{monitor->wake_fd, POLLIN, 0}, {monitor->timer_fd, POLLIN, 0}};
    poll(sources, 2, -1);
    if (sources[0].revents) {
        eventfd_t count;
        eventfd_read(monitor->wake_fd, &count);
        monitor->woken = false;
    }
}

static void make_pass(struct monitor *monitor)
{
    struct monitor_pass pass = {0};
    for (bool more = true; more && monitor->running;) {
        pthread_mutex_lock(&monitor->stepping);
        more = monitor->running && monitor->type->process(monitor->context, &pass);
        pthread_mutex_unlock(&monitor->stepping);
    }
    monitor->runs += pass.evicted > 0;
}

static void *run(void *argument)
{
    struct monitor *monitor = argument;
    while (!monitor->quitting) {
        make_pass(monitor);
        bool has_timer = monitor->running && monitor->type->next_due;
        uint64_t due_ms = has_timer ? monitor->type->next_due(monitor->context) : CLOCK_NEVER;
        sleep_until(monitor, due_ms);
    }
    return NULL;
}

static void release(struct monitor *monitor)
{
    close(monitor->wake_fd);
    close(monitor->timer_fd);
    free(monitor);
}

struct monitor *monitor_create(const struct monitor_type *type, void *context)
{
    struct monitor *monitor = malloc(sizeof *monitor);
    if (!monitor)
        return NULL;
    *monitor = (struct monitor){
        .type = type,
        .context = context,
        .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .timer_fd = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC | TFD_NONBLOCK),
        .switching = PTHREAD_MUTEX_INITIALIZER,
        .stepping = PTHREAD_MUTEX_INITIALIZER,
    };
    int error = monitor->wake_fd < 0 || monitor->timer_fd < 0
                    ? errno
                    : pthread_create(&monitor->thread, NULL, run, monitor);
    if (error) {
        release(monitor);
        errno = error;
        return NULL;
    }
    pthread_setname_np(monitor->thread, type->name);
    return monitor;
}

void monitor_destroy(struct monitor *monitor)
{
    if (!monitor)
        return;
    monitor->running = false;
    monitor->quitting = true;
    eventfd_write(monitor->wake_fd, 1);
    pthread_join(monitor->thread, NULL);
    release(monitor);
}

static void set_running(struct monitor *monitor, bool running)
{
    pthread_mutex_lock(&monitor->switching);
    monitor->running = running;
    if (monitor->type->set_running)
        monitor->type->set_running(monitor->context, running);
    pthread_mutex_unlock(&monitor->switching);
}

void monitor_start(struct monitor *monitor)
{
    set_running(monitor, true);
    monitor_wake(monitor);
}

void monitor_stop(struct monitor *monitor)
{
    set_running(monitor, false);
    pthread_mutex_lock(&monitor->stepping);
    pthread_mutex_unlock(&monitor->stepping);
}

bool monitor_is_running(const struct monitor *monitor)
{
    return monitor->running;
}

void monitor_wake(struct monitor *monitor)
{
    if (!monitor->woken && !atomic_exchange(&monitor->woken, true))
        eventfd_write(monitor->wake_fd, 1);
}

bool monitor_process(struct monitor *monitor, struct monitor_pass *pass)
{
    bool more = monitor->type->process(monitor->context, pass);
    monitor->runs += !more;
    return more;
}

const char *monitor_name(const struct monitor *monitor)
{
    return monitor->type->name;
}

uint64_t monitor_runs(const struct monitor *monitor)
{
    return monitor->runs;
}
