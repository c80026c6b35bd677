// A feed's parent is the nearest before it whose prefix its own starts with. Every prefix of a key
// sorts before the key, and whatever sorts between the two starts with that prefix. So one binary
// search and the parents from there find all the feeds that a key matches, however many it does
// not.
#include "service/events/filters.h"

static unsigned kind_of(const struct filter *filter)
{
    return filter->causes * 2 + filter->wants_values;
}

// How many feeds sort no later than a filter with this prefix and kind.
static size_t count_up_to(const struct filters *filters, struct text prefix, unsigned kind)
{
    size_t low = 0, high = filters_count(filters);
    while (low < high) {
        size_t middle = (low + high) / 2;
        const struct filter *filter = &filters_feeds(filters)[middle]->filter;
        int order = text_compare(filter->prefix, prefix);
        if (order < 0 || (order == 0 && kind_of(filter) <= kind))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct feed *covering_before(const struct filters *filters, size_t place, struct text key)
{
    struct feed *feed = place ? filters_feeds(filters)[place - 1] : NULL;
    while (feed && !text_starts_with(key, feed->filter.prefix))
        feed = feed->parent;
    return feed;
}

struct feed *filters_covering(const struct filters *filters, struct text key)
{
    return covering_before(filters, count_up_to(filters, key, UINT_MAX), key);
}

struct feed *filters_find(const struct filters *filters, const struct filter *filter)
{
    size_t place = count_up_to(filters, filter->prefix, kind_of(filter));
    struct feed *feed = place ? filters_feeds(filters)[place - 1] : NULL;
    return feed && kind_of(&feed->filter) == kind_of(filter) &&
                   text_equals(feed->filter.prefix, filter->prefix)
               ? feed
               : NULL;
}

// Among the feeds from `place` on that start with the prefix.
static void change_parents(struct filters *filters, size_t place, struct text prefix,
                           const struct feed *from, struct feed *to)
{
    struct feed **feeds = filters_feeds(filters);
    for (; place < filters_count(filters) && text_starts_with(feeds[place]->filter.prefix, prefix);
         place++)
        if (feeds[place]->parent == from)
            feeds[place]->parent = to;
}

bool filters_add(struct filters *filters, struct feed *feed)
{
    const size_t cell = sizeof(struct feed *);
    filters->feeds.failure = BUFFER_OK;
    if (!buffer_room(&filters->feeds, cell))
        return false;
    struct text prefix = feed->filter.prefix;
    size_t place = count_up_to(filters, prefix, kind_of(&feed->filter));
    feed->parent = covering_before(filters, place, prefix);
    change_parents(filters, place, prefix, feed->parent, feed);
    struct feed **feeds = filters_feeds(filters);
    memmove(feeds + place + 1, feeds + place, filters->feeds.length - place * cell);
    feeds[place] = feed;
    filters->feeds.length += cell;
    return true;
}

void filters_remove(struct filters *filters, const struct feed *feed)
{
    const size_t cell = sizeof(struct feed *);
    size_t after = count_up_to(filters, feed->filter.prefix, kind_of(&feed->filter));
    change_parents(filters, after, feed->filter.prefix, feed, feed->parent);
    struct feed **feeds = filters_feeds(filters);
    memmove(feeds + after - 1, feeds + after, filters->feeds.length - after * cell);
    filters->feeds.length -= cell;
    if (filters->feeds.length == 0)
        buffer_free(&filters->feeds);
}
