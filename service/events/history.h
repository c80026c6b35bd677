// The removals that subscribers want, kept until they have read them.
//
// An event is matched when it happens, and copied to a feed for each distinct filter that it fits.
// So a subscriber costs nothing for other events, and never loses its own to them. The feeds borrow
// whatever room entries do not use, and always have `buffer_bytes`. When a write needs that room
// back, the largest feed loses its oldest events, and its readers meet a gap.
#pragma once

#include "service/events/feed.h"

struct history;

struct subscription {
    uint64_t position; // the least that it has not been shown
    struct feed_cursor own;
    // A wider feed, from which it reads what came before its own was made.
    struct feed_cursor earlier;
    bool has_gap;
};

enum history_news {
    HISTORY_MORE,
    HISTORY_CAUGHT_UP, // the waiter will be woken for the next event
    HISTORY_GAP,       // events may have been missed, and the position has moved past them
};

// The subscription's position is the one after this event.
typedef void event_visitor(void *context, const struct event *event);

struct history_usage {
    size_t subscribers, bytes;
};

// Hooks it into the cache. NULL without memory or a thread.
struct history *history_create(struct cache *cache, size_t buffer_bytes);
// The cache is quiet and the subscribers have gone.
void history_destroy(struct history *history);

// Starts at `*from`, or now if that is NULL. Position 0 is never held. False without memory.
bool history_subscribe(struct history *history, struct subscription *subscription,
                       const struct filter *filter, const uint64_t *from);
// Its waiter has been reset.
void history_unsubscribe(struct history *history, struct subscription *subscription);
// Shows some kilobytes of events, with no lock held.
enum history_news history_read(struct history *history, struct subscription *subscription,
                               struct waiter *waiter, event_visitor *visit, void *context);

// The step of its thread: drops what nobody may come back for, and returns when to do so again.
uint64_t history_age(void *context);
struct history_usage history_usage(const struct history *history);
