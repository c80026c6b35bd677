#include "service/base/background.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "service/base/clock.h"
#include "service/base/macros.h"

struct background {
    background_step *step;
    void *context;
    pthread_t thread;
    int wake_fd, timer_fd;
    _Atomic int date_fd;      // or -1
    pthread_mutex_t stepping; // held by the thread during each step
    _Atomic bool running, woken, quitting;
};

// A timer descriptor, because poll's own timeout may be late by a thousandth of its length and
// stands still while the machine sleeps. False when the time has come.
static bool set_timer(const struct background *background, uint64_t due_ms)
{
    uint64_t now_us = clock_now_us();
    if (due_ms * 1000 <= now_us)
        return false;
    uint64_t wait_us = due_ms * 1000 - now_us;
    struct itimerspec timer = {
        .it_value = {(time_t)(wait_us / 1000000), (long)(wait_us % 1000000 * 1000)}};
    timerfd_settime(background->timer_fd, 0, &timer, NULL);
    return true;
}

static void sleep_until(struct background *background, uint64_t due_ms)
{
    bool has_timer = due_ms != CLOCK_NEVER;
    if (has_timer && !set_timer(background, due_ms))
        return;
    struct pollfd sources[] = {{background->wake_fd, POLLIN, 0},
                               {background->date_fd, POLLIN, 0},
                               {has_timer ? background->timer_fd : -1, POLLIN, 0}};
    bool only_waits_for_wake = !has_timer && background->date_fd < 0;
    if (!only_waits_for_wake)
        poll(sources, COUNT_OF(sources), -1);
    eventfd_t count;
    if (sources[1].revents)
        eventfd_read(background->date_fd, &count);
    if (only_waits_for_wake || sources[0].revents) {
        eventfd_read(background->wake_fd, &count);
        background->woken = false;
    }
}

static void *run(void *argument)
{
    struct background *background = argument;
    while (!background->quitting) {
        pthread_mutex_lock(&background->stepping);
        uint64_t due_ms = background->running ? background->step(background->context) : CLOCK_NEVER;
        pthread_mutex_unlock(&background->stepping);
        if (due_ms && !background->quitting)
            sleep_until(background, due_ms);
    }
    return NULL;
}

static void release(struct background *background)
{
    int descriptors[] = {background->wake_fd, background->timer_fd, background->date_fd};
    for (size_t i = 0; i < COUNT_OF(descriptors); i++)
        if (descriptors[i] >= 0)
            close(descriptors[i]);
    free(background);
}

struct background *background_create(const char *name, background_step *step, void *context)
{
    struct background *background = malloc(sizeof *background);
    if (!background)
        return NULL;
    *background = (struct background){
        .step = step,
        .context = context,
        .wake_fd = eventfd(0, EFD_CLOEXEC),
        .timer_fd = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC | TFD_NONBLOCK),
        .date_fd = -1,
        .stepping = PTHREAD_MUTEX_INITIALIZER,
    };
    int error = background->wake_fd < 0 || background->timer_fd < 0
                    ? errno
                    : pthread_create(&background->thread, NULL, run, background);
    if (error) {
        release(background);
        errno = error;
        return NULL;
    }
    pthread_setname_np(background->thread, name);
    return background;
}

void background_destroy(struct background *background)
{
    if (!background)
        return;
    background->running = false;
    background->quitting = true;
    eventfd_write(background->wake_fd, 1);
    pthread_join(background->thread, NULL);
    release(background);
}

// The timer never expires. Setting the date cancels it, which makes it readable.
bool background_watch_date(struct background *background)
{
    struct itimerspec far_off = {.it_value.tv_sec = INT64_MAX / 1000000000};
    background->date_fd = timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC | TFD_NONBLOCK);
    return timerfd_settime(background->date_fd, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET,
                           &far_off, NULL) == 0;
}

void background_start(struct background *background)
{
    background->running = true;
    background_wake(background);
}

void background_stop(struct background *background)
{
    background->running = false;
    pthread_mutex_lock(&background->stepping);
    pthread_mutex_unlock(&background->stepping);
}

bool background_is_running(const struct background *background)
{
    return background->running;
}

void background_wake(struct background *background)
{
    if (!background->woken && !atomic_exchange(&background->woken, true))
        eventfd_write(background->wake_fd, 1);
}
