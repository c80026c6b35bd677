// The feeds, found by filter and by key. The history's lock covers it.
#pragma once

#include "service/events/feed.h"

// All zeroes is empty.
struct filters {
    uint64_t seed;
    size_t count, bucket_count;
    struct feed **buckets;
    uint16_t *marks; // for each bucket, a bit of each of its feeds' hashes
    size_t length_count;
    struct prefix_length {
        uint32_t length, feeds;
    } lengths[ITEM_KEY_MAX + 1]; // those in use, in no order
};

// NULL if there is none.
struct feed *filters_find(const struct filters *filters, const struct filter *filter);
// False without memory.
bool filters_add(struct filters *filters, struct feed *feed);
void filters_remove(struct filters *filters, const struct feed *feed);

// Starts as zeroes but for the key.
struct covering {
    struct text key;
    size_t lengths_tried;
    struct feed *feed;
};

// The next feed whose prefix the key starts with, or NULL.
struct feed *filters_next_covering(const struct filters *filters, struct covering *covering);
