// The recent removals, numbered in order, for readers that come and go. It is an eviction listener
// that only appends: a reader that falls behind is told of a gap, and never slows the cache.
//
// Events are kept only while a reader is attached or has just left, and values only while such a
// reader wants them.
#pragma once

#include "service/cache/cache.h"

#define HISTORY_KEEP_MS (5 * 60 * 1000ULL)
#define HISTORY_VALUE_MAX 65536

struct history;

// Immutable. A reader holds a reference, so it formats the event with no lock.
struct event {
    _Atomic unsigned references;
    enum cache_cause cause;
    bool has_value;
    uint64_t created_at, at; // Unix milliseconds
    uint64_t added_at;       // on the steady clock
    struct entry *entry;     // a copy, with the value and labels only if has_value
};

struct history_usage {
    size_t readers, bytes;
};

// Called when an event arrives after a history_read found none. It must not block.
typedef void history_waker(void *context);

// Hooks it into the cache. NULL without memory or a thread.
struct history *history_create(struct cache *cache, size_t max_bytes, history_waker *wake,
                               void *context);
// The cache is quiet and the readers have gone.
void history_destroy(struct history *history);

// Differs from one start to the next, so that a position from an earlier one can be told apart.
uint64_t history_epoch(const struct history *history);
// Returns the position of the next event to come. Positions start at 1.
uint64_t history_attach(struct history *history, bool wants_values);
void history_detach(struct history *history, bool wants_values);

// Takes references to at most `most` events from `*position` on, and moves it past them. If that
// position is no longer held, it takes none, moves to the oldest that is, and sets `*gap`.
size_t history_read(struct history *history, uint64_t *position, struct event **events, size_t most,
                    bool *gap);
void event_release(struct event *event);

struct history_usage history_usage(const struct history *history);
