// An entry as everyone outside the cache sees it. Changes, records, events and JSON all use these
// structs, so a new setting is added here, in entry.c, in the journal's record.c, and where it is
// parsed and printed.
//
// Times are milliseconds on the steady clock of base/clock.h, and 0 is "none".
#pragma once

#include <stdint.h>

#include "service/base/text.h"

#define ITEM_KEY_MAX 1024
#define ITEM_LABEL_MAX 255
#define ITEM_VALUE_MAX ((size_t)1 << 30)
#define TIMER_VALUE_MAX ((size_t)1 << 20)

#define QUEUE_NAME_MAX 64
#define QUEUE_DEAD_SUFFIX ".dead"
// For the longest name's dead letters, and a NUL.
#define QUEUE_NAME_ROOM (QUEUE_NAME_MAX + sizeof QUEUE_DEAD_SUFFIX)

// The low bits of a stamp tell shards and runs apart; the rest is Unix microseconds.
#define STAMP_SALT_BITS 12

// A label that the writer did not give has length 0.
struct labels {
    struct text content_type, content_encoding;
};

struct settings {
    uint64_t ttl_ms;         // the time left, which is 0 once the deadline has passed
    uint64_t deadline;       // when it lapses unless it is used again; when a job is ready
    uint64_t fixed_deadline; // when it lapses however much it is used; when a job's timer lapsed
    uint64_t idle_ms;
    bool is_pinned;
    char queue[QUEUE_NAME_ROOM]; // empty unless it is a timer or a job
};

struct item {
    struct text key, value;
    struct labels labels;
    uint64_t stamp;     // never repeats for a key, and is a job's id; 0 for an absent key
    uint32_t attempt;   // how often a job has been claimed
    uint32_t reference; // if not 0, keeps the texts alive until it is given to cache_release
    struct settings settings;
};

static inline uint64_t item_created_at_ms(const struct item *item)
{
    return (item->stamp >> STAMP_SALT_BITS) / 1000;
}

static inline bool item_has_queue(const struct item *item)
{
    return item->settings.queue[0] != '\0';
}
