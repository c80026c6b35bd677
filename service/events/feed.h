// The events that match one filter, packed into chunks. The history's lock covers every feed.
//
// Each event has a position, and positions rise across all feeds. A reader's position is the least
// that it still wants.
#pragma once

#include "service/cache/hooks.h"
#include "service/events/event.h"

// Readers that left in the same minute are remembered together.
#define DEPARTURE_MINUTES (EVENTS_KEEP_MS / 60000 + 1)
// The most that feed_copy gives at once is this and one event.
#define FEED_COPY_BYTES (8 * KIB)
#define FEED_EVENT_BYTES_MAX (EVENT_VALUE_MAX + 2 * KIB)

struct chunk;

struct feed {
    struct filter filter;
    struct feed *next_in_bucket; // for filters.c
    uint64_t complete_from;      // it has every match from this position on
    size_t bytes;
    struct chunk *oldest, *newest;
    uint64_t dropped_chunks;

    struct link cursors;
    struct waitlist waiters;
    struct departure {
        uint64_t position, until;
    } departures[DEPARTURE_MINUTES];
    uint64_t wanted_until; // once it has no cursor

    // For history.c.
    struct link in_all, by_size, with_read_chunks, unattended;
    char prefix[];
};

// A reader's place in a feed.
struct feed_cursor {
    struct link link;
    struct feed *feed;
    uint64_t position;
    // Where that is, unless the chunk has been dropped.
    struct chunk *chunk;
    uint64_t chunk_number;
    size_t offset;
};

// NULL without memory. It is complete from `position`.
struct feed *feed_create(const struct filter *filter, uint64_t position);
void feed_destroy(struct feed *feed);

// A chunk takes events until it has `chunk_bytes`. Without memory, all that it held counts as lost.
void feed_append(struct feed *feed, uint64_t position, const struct cache_removal *removal,
                 bool with_value, size_t chunk_bytes);
void feed_drop_oldest(struct feed *feed);
// Drops the chunks that every reader has passed, beyond `kept_bytes` of them or once they are old.
// Returns when to do so again. `*has_read_chunks` says whether it keeps a full one all the same.
uint64_t feed_trim(struct feed *feed, size_t kept_bytes, uint64_t now, bool *has_read_chunks);

void feed_attach(struct feed *feed, struct feed_cursor *cursor, uint64_t position);
// What the reader has not read is kept for its return.
void feed_detach(struct feed_cursor *cursor, uint64_t now);
bool feed_has_events_from(const struct feed *feed, uint64_t position);
// Copies some events from the cursor on and before `until`, and moves it past them. The cursor is
// not behind complete_from. Returns the bytes copied: 0 when there is none.
size_t feed_copy(struct feed_cursor *cursor, uint64_t until, uint64_t now, char *out);
// Reads the first event of a copy, and returns its size. `at` is left on the steady clock.
size_t feed_unpack(const char *bytes, struct event *event, uint64_t *position);
