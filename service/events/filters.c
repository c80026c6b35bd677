// A hash table of the feeds, by prefix. A key is looked up once for each length that a prefix has.
// Those are few however many feeds there are. A look-up that finds nothing mostly ends at the
// marks, which are small enough to stay in the processor's cache through a mass expiry.
#include "service/events/filters.h"

#include <stdlib.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "service/base/random.h"

#define FIRST_BUCKET_COUNT 64

struct place {
    size_t bucket;
    uint16_t mark;
};

static struct place place_of(const struct filters *filters, struct text prefix)
{
    uint64_t hash = XXH3_64bits_withSeed(prefix.data, prefix.length, filters->seed);
    return (struct place){hash & (filters->bucket_count - 1), (uint16_t)(1U << (hash >> 60))};
}

static struct feed *first_with_prefix(struct feed *feed, struct text prefix)
{
    while (feed && !text_equals(feed->filter.prefix, prefix))
        feed = feed->next_in_bucket;
    return feed;
}

static struct feed *look_up(const struct filters *filters, struct text prefix)
{
    struct place place = place_of(filters, prefix);
    return filters->marks[place.bucket] & place.mark
               ? first_with_prefix(filters->buckets[place.bucket], prefix)
               : NULL;
}

struct feed *filters_next_covering(const struct filters *filters, struct covering *covering)
{
    struct feed *feed = covering->feed;
    feed = feed ? first_with_prefix(feed->next_in_bucket, feed->filter.prefix) : NULL;
    while (!feed && covering->lengths_tried < filters->length_count) {
        struct text prefix = {covering->key.data,
                              filters->lengths[covering->lengths_tried++].length};
        if (prefix.length <= covering->key.length)
            feed = look_up(filters, prefix);
    }
    return covering->feed = feed;
}

struct feed *filters_find(const struct filters *filters, const struct filter *filter)
{
    struct feed *feed = filters->count ? look_up(filters, filter->prefix) : NULL;
    while ((feed = first_with_prefix(feed, filter->prefix)) &&
           (feed->filter.causes != filter->causes ||
            feed->filter.wants_values != filter->wants_values))
        feed = feed->next_in_bucket;
    return feed;
}

static void put_in_bucket(struct filters *filters, struct feed *feed)
{
    struct place place = place_of(filters, feed->filter.prefix);
    feed->next_in_bucket = filters->buckets[place.bucket];
    filters->buckets[place.bucket] = feed;
    filters->marks[place.bucket] |= place.mark;
}

static void put_all_but(struct filters *filters, struct feed *chain, const struct feed *left_out)
{
    for (struct feed *next; chain; chain = next) {
        next = chain->next_in_bucket;
        if (chain != left_out)
            put_in_bucket(filters, chain);
    }
}

static bool grow(struct filters *filters)
{
    size_t old_count = filters->bucket_count, count = MAX(2 * old_count, FIRST_BUCKET_COUNT);
    struct feed **old = filters->buckets;
    struct feed **buckets = calloc(count, sizeof(struct feed *) + sizeof *filters->marks);
    if (!buckets)
        return false;
    random_fill(&filters->seed, sizeof filters->seed);
    filters->buckets = buckets;
    filters->marks = (uint16_t *)(buckets + count);
    filters->bucket_count = count;
    for (size_t i = 0; i < old_count; i++)
        put_all_but(filters, old[i], NULL);
    free(old);
    return true;
}

// Adds it to those in use if it is not there.
static struct prefix_length *length_of(struct filters *filters, const struct feed *feed)
{
    uint32_t length = (uint32_t)feed->filter.prefix.length;
    for (size_t i = 0; i < filters->length_count; i++)
        if (filters->lengths[i].length == length)
            return &filters->lengths[i];
    filters->lengths[filters->length_count] = (struct prefix_length){length, 0};
    return &filters->lengths[filters->length_count++];
}

bool filters_add(struct filters *filters, struct feed *feed)
{
    if (2 * filters->count >= filters->bucket_count && !grow(filters))
        return false;
    put_in_bucket(filters, feed);
    length_of(filters, feed)->feeds++;
    filters->count++;
    return true;
}

void filters_remove(struct filters *filters, const struct feed *feed)
{
    size_t bucket = place_of(filters, feed->filter.prefix).bucket;
    struct feed *chain = filters->buckets[bucket];
    filters->buckets[bucket] = NULL;
    filters->marks[bucket] = 0;
    put_all_but(filters, chain, feed);
    struct prefix_length *length = length_of(filters, feed);
    if (--length->feeds == 0)
        *length = filters->lengths[--filters->length_count];
    if (--filters->count == 0) {
        free(filters->buckets);
        filters->buckets = NULL;
        filters->bucket_count = 0;
    }
}
