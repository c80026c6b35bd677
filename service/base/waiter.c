#include "service/base/waiter.h"

#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "service/base/macros.h"

bool inbox_open(struct inbox *inbox)
{
    *inbox = (struct inbox){.fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                            .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP};
    list_init(&inbox->woken);
    return inbox->fd >= 0;
}

void inbox_close(struct inbox *inbox)
{
    if (inbox->fd >= 0)
        close(inbox->fd);
    inbox->fd = -1;
}

// Pairs with deliver: each side writes, then reads what the other writes, so at least one notices.
bool inbox_may_sleep(struct inbox *inbox)
{
    inbox->is_asleep = true;
    return !inbox->has_woken;
}

void inbox_end_sleep(struct inbox *inbox, bool is_readable)
{
    atomic_store_explicit(&inbox->is_asleep, false, memory_order_relaxed);
    eventfd_t count;
    if (is_readable)
        eventfd_read(inbox->fd, &count);
}

void inbox_ring(struct inbox *inbox)
{
    eventfd_write(inbox->fd, 1);
}

// The caller holds the inbox's lock.
static void leave_inbox(struct waiter *waiter)
{
    list_remove(&waiter->in_inbox);
    waiter->is_woken = false;
    if (list_is_empty(&waiter->inbox->woken))
        waiter->inbox->has_woken = false;
}

struct waiter *inbox_take(struct inbox *inbox)
{
    if (!inbox->has_woken)
        return NULL;
    pthread_mutex_lock(&inbox->lock);
    struct waiter *waiter = CONTAINER_OF(inbox->woken.next, struct waiter, in_inbox);
    leave_inbox(waiter);
    pthread_mutex_unlock(&inbox->lock);
    return waiter;
}

void waiter_init(struct waiter *waiter, struct inbox *inbox)
{
    *waiter = (struct waiter){.inbox = inbox};
    list_init(&waiter->in_list);
    list_init(&waiter->in_inbox);
}

// The caller holds the list's lock. Once `list` is cleared, the waiter's owner may free it.
static void leave_list(struct waitlist *list, struct waiter *waiter)
{
    list_remove(&waiter->in_list);
    list->count--;
    waiter->list = NULL;
}

static void leave_any_list(struct waiter *waiter)
{
    struct waitlist *list = waiter->list;
    if (!list)
        return;
    pthread_mutex_lock(&list->lock);
    if (waiter->list)
        leave_list(list, waiter);
    pthread_mutex_unlock(&list->lock);
}

void waiter_reset(struct waiter *waiter)
{
    leave_any_list(waiter);
    if (!waiter->is_woken)
        return;
    pthread_mutex_lock(&waiter->inbox->lock);
    leave_inbox(waiter);
    pthread_mutex_unlock(&waiter->inbox->lock);
}

void waitlist_init(struct waitlist *list)
{
    *list = (struct waitlist){.lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP};
    list_init(&list->waiters);
}

void waitlist_add(struct waitlist *list, struct waiter *waiter)
{
    if (!waiter)
        return;
    leave_any_list(waiter);
    pthread_mutex_lock(&list->lock);
    list_move_to_end(&list->waiters, &waiter->in_list);
    list->count++;
    waiter->list = list;
    pthread_mutex_unlock(&list->lock);
}

// Moves the first waiter to its inbox. Returns that inbox if its thread must be woken.
static struct inbox *deliver(struct waitlist *list)
{
    struct waiter *waiter = CONTAINER_OF(list->waiters.next, struct waiter, in_list);
    struct inbox *inbox = waiter->inbox;
    pthread_mutex_lock(&inbox->lock);
    list_move_to_end(&inbox->woken, &waiter->in_inbox);
    waiter->is_woken = inbox->has_woken = true;
    leave_list(list, waiter);
    pthread_mutex_unlock(&inbox->lock);
    return inbox->is_asleep && atomic_exchange(&inbox->is_asleep, false) ? inbox : NULL;
}

// Rings only after unlocking, since a thread that is woken may take this one's processor.
static bool wake(struct waitlist *list, size_t most)
{
    size_t woken = 0;
    while (woken < most && list->count) {
        struct inbox *sleepers[16];
        size_t count = 0;
        pthread_mutex_lock(&list->lock);
        for (; woken < most && list->count && count < COUNT_OF(sleepers); woken++)
            count += (sleepers[count] = deliver(list)) != NULL;
        pthread_mutex_unlock(&list->lock);
        while (count)
            inbox_ring(sleepers[--count]);
    }
    return woken > 0;
}

bool waitlist_wake_one(struct waitlist *list)
{
    return wake(list, 1);
}

// Counted first, since those that are woken may join again at once.
void waitlist_wake_all(struct waitlist *list)
{
    wake(list, list->count);
}
