#include "service/base/loop.h"

#include <limits.h>
#include <unistd.h>

#include "service/base/clock.h"
#include "service/base/macros.h"

static void silence_bell(struct watch *bell, uint32_t events)
{
    (void)events;
    inbox_end_sleep(&CONTAINER_OF(bell, struct loop, bell)->inbox, true);
}

bool loop_open(struct loop *loop)
{
    *loop = (struct loop){.now = clock_now_ms(), .epoll_fd = epoll_create1(EPOLL_CLOEXEC)};
    if (!inbox_open(&loop->inbox) || loop->epoll_fd < 0)
        return false;
    loop->bell = (struct watch){silence_bell, loop->inbox.fd};
    return loop_watch(loop, &loop->bell, EPOLLIN);
}

void loop_close(struct loop *loop)
{
    inbox_close(&loop->inbox);
    if (loop->epoll_fd >= 0)
        close(loop->epoll_fd);
}

static bool control(struct loop *loop, int operation, struct watch *watch, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = watch};
    return epoll_ctl(loop->epoll_fd, operation, watch->fd, &event) == 0;
}

bool loop_watch(struct loop *loop, struct watch *watch, uint32_t events)
{
    return control(loop, EPOLL_CTL_ADD, watch, events);
}

bool loop_rewatch(struct loop *loop, struct watch *watch, uint32_t events)
{
    return control(loop, EPOLL_CTL_MOD, watch, events);
}

void loop_forget(struct loop *loop, const struct watch *watch)
{
    for (int i = 0; i < loop->event_count; i++)
        if (loop->events[i].data.ptr == watch)
            loop->events[i].data.ptr = NULL;
}

void loop_unwatch(struct loop *loop, struct watch *watch)
{
    control(loop, EPOLL_CTL_DEL, watch, 0);
    loop_forget(loop, watch);
}

static int timeout_until(struct loop *loop, uint64_t due)
{
    due = MIN(due, timers_next_due(&loop->timers));
    if (due <= loop->now || !inbox_may_sleep(&loop->inbox))
        return 0;
    if (due == CLOCK_NEVER)
        return -1;
    uint64_t now = clock_now_ms();
    return due <= now ? 0 : (int)MIN(due - now, INT_MAX);
}

void loop_turn(struct loop *loop, uint64_t due)
{
    int timeout = timeout_until(loop, due);
    loop->event_count = epoll_wait(loop->epoll_fd, loop->events, LOOP_EVENTS_MAX, timeout);
    inbox_end_sleep(&loop->inbox, false);
    loop->now = clock_now_ms();
    for (int i = 0; i < loop->event_count; i++) {
        struct watch *watch = loop->events[i].data.ptr;
        if (watch)
            watch->ready(watch, loop->events[i].events);
    }
    loop->event_count = 0;
    timers_fire(&loop->timers, loop->now);
}
