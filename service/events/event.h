// An entry's removal, as subscribers see it.
#pragma once

#include "service/cache/cache.h"

// How long a subscriber may stay away.
#define EVENTS_KEEP_MS (5 * 60 * 1000ULL)
#define EVENT_VALUE_MAX 65536

struct filter {
    struct text prefix;
    unsigned causes; // a bit for each enum cache_cause
    bool wants_values;
};

struct event {
    enum cache_cause cause;
    bool has_value;
    uint64_t created_at, at; // Unix milliseconds
    struct item item;        // the key, and if has_value the value and its labels
};

static inline bool filter_matches(const struct filter *filter, enum cache_cause cause,
                                  struct text key)
{
    return (filter->causes >> cause & 1) && text_starts_with(key, filter->prefix);
}
