// What one thread sleeps on: descriptors, timers and an inbox. Only that thread may call these.
#pragma once

#include <sys/epoll.h>

#include "service/base/timer.h"
#include "service/base/waiter.h"

#define LOOP_EVENTS_MAX 64

struct watch {
    void (*ready)(struct watch *watch, uint32_t events); // epoll's events
    int fd;
};

struct loop {
    uint64_t now; // the steady time in milliseconds at which this turn began
    struct timers timers;
    struct inbox inbox;

    int epoll_fd;
    struct watch bell;
    struct epoll_event events[LOOP_EVENTS_MAX]; // of this turn
    int event_count;
};

// False, with errno set, without descriptors. Either way it may be closed.
bool loop_open(struct loop *loop);
void loop_close(struct loop *loop);

// False, with errno set, if the kernel refuses.
bool loop_watch(struct loop *loop, struct watch *watch, uint32_t events);
bool loop_rewatch(struct loop *loop, struct watch *watch, uint32_t events);
// After either of these the watch may be freed, even in the middle of a turn. The second is for one
// whose descriptor is being closed and has no copy, which ends the watching by itself.
void loop_unwatch(struct loop *loop, struct watch *watch);
void loop_forget(struct loop *loop, const struct watch *watch);

// Sleeps until a watch is ready, a timer is due, the inbox rings, or the steady time `due` comes.
// Then calls the watches and the timers. The inbox is left to the caller.
void loop_turn(struct loop *loop, uint64_t due);
