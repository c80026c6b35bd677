#include "service/events/history.h"

#include <stdlib.h>

#include "service/base/background.h"
#include "service/base/clock.h"
#include "service/events/filters.h"

// A feed is cut a chunk at a time, so a chunk is a small part of the buffer.
#define CHUNKS_PER_BUFFER 16
#define CHUNK_BYTES_MAX (256 * KIB)
#define SIZE_RANKS 64
// Old events go in lumps, so that the thread that drops them seldom wakes.
#define AGEING_SLACK_MS 1000

struct history {
    struct cache *cache;
    size_t buffer_bytes, chunk_bytes;
    struct background *ageing;

    pthread_mutex_t lock; // covers the rest; the atomics may also be read without it
    struct filters filters;
    uint64_t next; // no event so far has a position as high
    _Atomic size_t feed_count, subscribers, bytes;
    struct link feeds;
    struct link by_size[SIZE_RANKS]; // those that hold events, by the power of two of their bytes
    struct link with_read_chunks;    // those that could spare a chunk at no loss
    struct link unattended;          // those with no reader, the longest first
    size_t unattended_bytes;         // of those feeds themselves
    uint64_t ageing_due;
};

// A position after every event so far. It is a new one each time, or a reader that got the same
// twice would know that no other filter had had an event.
static uint64_t present(struct history *history)
{
    return ++history->next;
}

static void age_by(struct history *history, uint64_t due)
{
    if (due != CLOCK_NEVER && due + AGEING_SLACK_MS < history->ageing_due) {
        history->ageing_due = due + AGEING_SLACK_MS;
        background_wake(history->ageing);
    }
}

// Call after a change to the feed, with the bytes that it had before.
static void account(struct history *history, struct feed *feed, size_t before)
{
    history->bytes += feed->bytes - before;
    cache_set_lent(history->cache, history->bytes - MIN(history->bytes, history->buffer_bytes));
    if (feed->bytes)
        list_move_to_end(&history->by_size[63 - __builtin_clzll(feed->bytes)], &feed->by_size);
    else
        list_remove(&feed->by_size);
}

static void trim(struct history *history, struct feed *feed, uint64_t now)
{
    size_t before = feed->bytes;
    bool has_read_chunks;
    age_by(history, feed_trim(feed, history->buffer_bytes, now, &has_read_chunks));
    account(history, feed, before);
    if (has_read_chunks)
        list_move_to_end(&history->with_read_chunks, &feed->with_read_chunks);
    else
        list_remove(&feed->with_read_chunks);
}

static struct feed *feed_to_cut(const struct history *history)
{
    if (!list_is_empty(&history->with_read_chunks))
        return CONTAINER_OF(history->with_read_chunks.next, struct feed, with_read_chunks);
    const struct link *rank = &history->by_size[SIZE_RANKS - 1];
    while (list_is_empty(rank))
        rank--;
    return CONTAINER_OF(rank->next, struct feed, by_size);
}

// Some feed holds events.
static void cut(struct history *history, uint64_t now)
{
    struct feed *feed = feed_to_cut(history);
    size_t before = feed->bytes;
    feed_drop_oldest(feed);
    account(history, feed, before);
    trim(history, feed, now);
}

static void give_back_room(void *context)
{
    struct history *history = context;
    pthread_mutex_lock(&history->lock);
    if (history->bytes > history->buffer_bytes)
        cut(history, clock_now_ms());
    pthread_mutex_unlock(&history->lock);
}

// A write is about to take the room of an entry that it evicts, so that value has only the buffer.
static bool keeps_value(const struct history *history, const struct cache_removal *removal)
{
    size_t most = removal->cause == CACHE_EVICTED ? history->buffer_bytes / 2 : SIZE_MAX;
    return removal->cause != CACHE_DELETED &&
           removal->item->value.length <= MIN(EVENT_VALUE_MAX, most);
}

static void hear(void *context, const struct cache_removal *removal)
{
    struct history *history = context;
    if (history->feed_count == 0)
        return;
    uint64_t now = removal->now_us / 1000, position = 0;
    bool has_grown = false;
    pthread_mutex_lock(&history->lock);
    struct covering covering = {.key = removal->item->key};
    for (struct feed *feed; (feed = filters_next_covering(&history->filters, &covering));) {
        if (!(feed->filter.causes >> removal->cause & 1))
            continue;
        position = position ?: history->next++;
        size_t before = feed->bytes;
        feed_append(feed, position, removal,
                    feed->filter.wants_values && keeps_value(history, removal),
                    history->chunk_bytes);
        if (feed->bytes != before) {
            has_grown = true;
            account(history, feed, before);
            trim(history, feed, now);
        }
        waitlist_wake_all(&feed->waiters);
    }
    while (has_grown && history->bytes > history->buffer_bytes + removal->freed_bytes +
                                             cache_usage(history->cache).unused_bytes)
        cut(history, now);
    pthread_mutex_unlock(&history->lock);
}

static size_t own_bytes(const struct feed *feed)
{
    return sizeof *feed + feed->filter.prefix.length;
}

static void attend(struct history *history, struct feed *feed)
{
    if (!list_is_empty(&feed->unattended))
        history->unattended_bytes -= own_bytes(feed);
    list_remove(&feed->unattended);
}

static struct feed *longest_unattended(const struct history *history)
{
    return list_is_empty(&history->unattended)
               ? NULL
               : CONTAINER_OF(history->unattended.next, struct feed, unattended);
}

static void forget(struct history *history, struct feed *feed)
{
    size_t before = feed->bytes;
    while (feed->oldest)
        feed_drop_oldest(feed);
    account(history, feed, before);
    attend(history, feed);
    list_remove(&feed->with_read_chunks);
    list_remove(&feed->in_all);
    filters_remove(&history->filters, feed);
    history->feed_count--;
    feed_destroy(feed);
}

uint64_t history_age(void *context)
{
    struct history *history = context;
    uint64_t now = clock_now_ms();
    pthread_mutex_lock(&history->lock);
    if (now >= history->ageing_due) {
        history->ageing_due = CLOCK_NEVER;
        struct feed *feed;
        while ((feed = longest_unattended(history)) && feed->wanted_until <= now)
            forget(history, feed);
        if (feed)
            age_by(history, feed->wanted_until);
        LIST_EACH (link, &history->feeds) {
            feed = CONTAINER_OF(link, struct feed, in_all);
            if (feed->bytes)
                trim(history, feed, now);
        }
    }
    uint64_t due = history->ageing_due;
    pthread_mutex_unlock(&history->lock);
    return due;
}

struct history *history_create(struct cache *cache, size_t buffer_bytes)
{
    struct history *history = malloc(sizeof *history);
    if (!history)
        return NULL;
    *history = (struct history){
        .cache = cache,
        .buffer_bytes = buffer_bytes,
        .chunk_bytes = MIN(buffer_bytes / CHUNKS_PER_BUFFER, CHUNK_BYTES_MAX),
        .ageing = background_create("history", history_age, history),
        .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
        .ageing_due = CLOCK_NEVER,
    };
    if (!history->ageing) {
        free(history);
        return NULL;
    }
    for (size_t i = 0; i < SIZE_RANKS; i++)
        list_init(&history->by_size[i]);
    list_init(&history->feeds);
    list_init(&history->with_read_chunks);
    list_init(&history->unattended);
    background_start(history->ageing);
    cache_add_listener(cache, hear, history);
    cache_on(cache, CACHE_ROOM_WANTED, give_back_room, history);
    return history;
}

void history_destroy(struct history *history)
{
    background_destroy(history->ageing);
    while (history->feed_count)
        forget(history, longest_unattended(history));
    free(history);
}

static struct feed *open_feed(struct history *history, const struct filter *filter)
{
    struct feed *feed = filters_find(&history->filters, filter);
    if (feed)
        return feed;
    feed = feed_create(filter, present(history));
    if (!feed)
        return NULL;
    if (!filters_add(&history->filters, feed)) {
        feed_destroy(feed);
        return NULL;
    }
    list_move_to_end(&history->feeds, &feed->in_all);
    history->feed_count++;
    return feed;
}

static bool has_all_since(const struct feed *feed, const struct filter *filter, uint64_t position)
{
    return feed->complete_from <= position && !(filter->causes & ~feed->filter.causes);
}

// One that has all that was missed, with values if they are wanted. Failing that, the one that goes
// furthest back.
static struct feed *best_to_resume_from(const struct history *history, struct feed *own,
                                        uint64_t position)
{
    const struct filter *filter = &own->filter;
    struct feed *best = own;
    if (has_all_since(own, filter, position))
        return own;
    struct covering covering = {.key = filter->prefix};
    for (struct feed *feed; (feed = filters_next_covering(&history->filters, &covering));) {
        bool is_better;
        if (has_all_since(best, filter, position))
            is_better = has_all_since(feed, filter, position) && feed->filter.wants_values;
        else
            is_better = has_all_since(feed, filter, position) ||
                        ((feed->filter.causes & filter->causes) &&
                         feed->complete_from < best->complete_from);
        best = is_better ? feed : best;
    }
    return best;
}

bool history_subscribe(struct history *history, struct subscription *subscription,
                       const struct filter *filter, const uint64_t *from)
{
    pthread_mutex_lock(&history->lock);
    struct feed *own = open_feed(history, filter);
    if (own) {
        uint64_t position = !from ? present(history) : *from <= history->next ? *from : 0;
        struct feed *best = best_to_resume_from(history, own, position);
        *subscription = (struct subscription){.position = MAX(position, best->complete_from),
                                              .has_gap = !has_all_since(best, filter, position)};
        attend(history, own);
        feed_attach(own, &subscription->own, MAX(position, own->complete_from));
        if (best != own) {
            attend(history, best);
            feed_attach(best, &subscription->earlier, subscription->position);
        }
        history->subscribers++;
    }
    pthread_mutex_unlock(&history->lock);
    return own != NULL;
}

static void leave(struct history *history, struct feed_cursor *cursor, uint64_t now)
{
    struct feed *feed = cursor->feed;
    feed_detach(cursor, now);
    age_by(history, feed->wanted_until);
    if (!list_is_empty(&feed->cursors))
        return;
    list_move_to_end(&history->unattended, &feed->unattended);
    history->unattended_bytes += own_bytes(feed);
    // Or clients that come and go with ever new filters could take any amount of memory.
    while (history->unattended_bytes > MAX(history->buffer_bytes, MIB))
        forget(history, longest_unattended(history));
}

void history_unsubscribe(struct history *history, struct subscription *subscription)
{
    uint64_t now = clock_now_ms();
    pthread_mutex_lock(&history->lock);
    if (subscription->earlier.feed)
        leave(history, &subscription->earlier, now);
    leave(history, &subscription->own, now);
    history->subscribers--;
    pthread_mutex_unlock(&history->lock);
}

// Returns the bytes copied to `out`.
static size_t take_events(struct history *history, struct subscription *subscription, char *out,
                          uint64_t now)
{
    bool is_earlier = subscription->earlier.feed;
    struct feed_cursor *cursor = is_earlier ? &subscription->earlier : &subscription->own;
    uint64_t until = is_earlier ? subscription->own.position : present(history);
    if (cursor->position < MIN(cursor->feed->complete_from, until)) {
        subscription->position = cursor->position = MIN(cursor->feed->complete_from, until);
        subscription->has_gap = true;
        return 0;
    }
    uint64_t chunk_number = cursor->chunk_number;
    size_t length = feed_copy(cursor, until, now, out);
    if (cursor->chunk_number != chunk_number)
        trim(history, cursor->feed, now);
    if (length)
        return length;
    subscription->position = cursor->position = until;
    if (is_earlier)
        leave(history, cursor, now);
    return 0;
}

enum history_news history_read(struct history *history, struct subscription *subscription,
                               struct waiter *waiter, event_visitor *visit, void *context)
{
    char copy[FEED_COPY_BYTES + FEED_EVENT_BYTES_MAX];
    uint64_t now = clock_now_ms();
    struct feed *own = subscription->own.feed;
    pthread_mutex_lock(&history->lock);
    size_t length = subscription->has_gap ? 0 : take_events(history, subscription, copy, now);
    uint64_t position = subscription->own.position;
    bool has_caught_up = !subscription->has_gap && !subscription->earlier.feed &&
                         position >= own->complete_from && !feed_has_events_from(own, position);
    if (has_caught_up)
        waitlist_add(&own->waiters, waiter);
    pthread_mutex_unlock(&history->lock);

    int64_t lead_ms = length ? clock_wall_lead_ms() : 0;
    for (size_t done = 0; done < length;) {
        struct event event;
        done += feed_unpack(copy + done, &event, &subscription->position);
        subscription->position++;
        event.at += (uint64_t)lead_ms;
        if (filter_matches(&own->filter, event.cause, event.item.key))
            visit(context, &event);
    }
    bool had_gap = subscription->has_gap;
    subscription->has_gap = false;
    return had_gap ? HISTORY_GAP : has_caught_up ? HISTORY_CAUGHT_UP : HISTORY_MORE;
}

struct history_usage history_usage(const struct history *history)
{
    return (struct history_usage){history->subscribers, history->bytes};
}
