// Waiting without blocking. A waiter joins the list of what it waits for. Whoever brings that about
// moves it to the inbox of its thread, which then carries on with it.
//
// No wake-up is lost if the waiter joins under the lock that covers its condition, or looks once
// more after joining. It must expect to be woken when nothing has changed.
#pragma once

#include <pthread.h>
#include <stddef.h>

#include "service/base/list.h"

struct inbox {
    int fd; // becomes readable when a waiter arrives while its thread sleeps
    pthread_mutex_t lock;
    struct link woken;
    _Atomic bool has_woken, is_asleep;
};

// It must outlive its waiters' next waiter_reset.
struct waitlist {
    pthread_mutex_t lock;
    struct link waiters; // the longest waiting first
    _Atomic size_t count;
};

struct waiter {
    struct inbox *inbox;
    _Atomic(struct waitlist *) list;
    _Atomic bool is_woken;
    struct link in_list, in_inbox;
};

// ---- For the thread that owns the inbox

// False, with errno set, when it cannot get a descriptor. Either way it may be closed.
bool inbox_open(struct inbox *inbox);
void inbox_close(struct inbox *inbox);
// Call before waiting on `fd`. False when a waiter is there already.
bool inbox_may_sleep(struct inbox *inbox);
// Call after waiting, with whether `fd` is readable.
void inbox_end_sleep(struct inbox *inbox, bool is_readable);
// The waiter that was woken first, or NULL.
struct waiter *inbox_take(struct inbox *inbox);

void waiter_init(struct waiter *waiter, struct inbox *inbox);
// Takes it out of any list and of the inbox.
void waiter_reset(struct waiter *waiter);
// A waiter is in one list at a time, so it leaves any other. NULL is fine.
void waitlist_add(struct waitlist *list, struct waiter *waiter);

// ---- For any thread. None of these blocks, and an empty list costs one load.

void waitlist_init(struct waitlist *list);
// False when nobody waits.
bool waitlist_wake_one(struct waitlist *list);
void waitlist_wake_all(struct waitlist *list);
// Ends its thread's sleep, or the next one.
void inbox_ring(struct inbox *inbox);
