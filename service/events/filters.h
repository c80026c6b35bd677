// The feeds, found by filter and by key. The history's lock covers it.
#pragma once

#include "service/events/feed.h"

// All zeroes is empty.
struct filters {
    struct buffer feeds; // an array of pointers, in order of filter
};

static inline size_t filters_count(const struct filters *filters)
{
    return filters->feeds.length / sizeof(struct feed *);
}

static inline struct feed **filters_feeds(const struct filters *filters)
{
    return (struct feed **)filters->feeds.data;
}

// NULL if there is none.
struct feed *filters_find(const struct filters *filters, const struct filter *filter);
// False without memory.
bool filters_add(struct filters *filters, struct feed *feed);
void filters_remove(struct filters *filters, const struct feed *feed);
// A feed whose prefix the key starts with, or NULL. Following `parent` from it gives all the
// others.
struct feed *filters_covering(const struct filters *filters, struct text key);
