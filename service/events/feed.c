#include "service/events/feed.h"

#include <stdlib.h>

#include "service/base/clock.h"
#include "service/cache/labels.h"

struct chunk {
    struct chunk *next;
    struct buffer events;
    uint64_t end;     // the position after its last event
    uint64_t used_at; // when it was last written or read
};

// The key, the labels and the value follow. It is smaller than an entry's header, so the events of
// entries that lapse always fit the room that they leave.
struct packed {
    uint64_t position, created_at, at;
    uint32_t size;
    uint16_t key_length;
    uint8_t labels_code;
    uint8_t cause : 7, has_value : 1;
};

struct feed *feed_create(const struct filter *filter, uint64_t position)
{
    struct feed *feed = malloc(sizeof *feed + filter->prefix.length);
    if (!feed)
        return NULL;
    *feed = (struct feed){.filter = *filter, .complete_from = position};
    text_copy(feed->prefix, filter->prefix);
    feed->filter.prefix.data = feed->prefix;
    struct link *links[] = {&feed->cursors, &feed->in_all, &feed->by_size, &feed->with_read_chunks,
                            &feed->unattended};
    for (size_t i = 0; i < COUNT_OF(links); i++)
        list_init(links[i]);
    waitlist_init(&feed->waiters);
    return feed;
}

void feed_destroy(struct feed *feed)
{
    while (feed->oldest)
        feed_drop_oldest(feed);
    free(feed);
}

static size_t bytes_of(const struct chunk *chunk)
{
    return sizeof *chunk + chunk->events.capacity;
}

void feed_drop_oldest(struct feed *feed)
{
    struct chunk *chunk = feed->oldest;
    feed->oldest = chunk->next;
    if (!feed->oldest)
        feed->newest = NULL;
    feed->complete_from = MAX(feed->complete_from, chunk->end);
    feed->dropped_chunks++;
    feed->bytes -= bytes_of(chunk);
    buffer_free(&chunk->events);
    free(chunk);
}

static bool resize(struct feed *feed, struct chunk *chunk, size_t capacity)
{
    feed->bytes -= bytes_of(chunk);
    bool succeeded = buffer_resize(&chunk->events, capacity);
    feed->bytes += bytes_of(chunk);
    return succeeded;
}

static char *room_for(struct feed *feed, size_t size, size_t chunk_bytes)
{
    struct chunk *chunk = feed->newest;
    size_t first_capacity = size;
    if (chunk && chunk->events.length + size > chunk_bytes) {
        resize(feed, chunk, chunk->events.length);
        first_capacity = MAX(size, chunk_bytes); // a feed that has filled one is busy
        chunk = NULL;
    }
    if (!chunk) {
        if (!(chunk = calloc(1, sizeof *chunk)))
            return NULL;
        *(feed->newest ? &feed->newest->next : &feed->oldest) = chunk;
        feed->newest = chunk;
        feed->bytes += bytes_of(chunk);
    }
    struct buffer *events = &chunk->events;
    size_t doubled = MIN(2 * (events->length + size), chunk_bytes);
    if (events->length + size > events->capacity &&
        !resize(feed, chunk, events->length ? doubled : first_capacity))
        return NULL;
    events->length += size;
    return events->data + events->length - size;
}

void feed_append(struct feed *feed, uint64_t position, const struct cache_removal *removal,
                 bool with_value, size_t chunk_bytes)
{
    const struct item *item = removal->item;
    struct labels labels = with_value ? item->labels : (struct labels){0};
    struct text value = with_value ? item->value : TEXT("");
    unsigned code = labels_code(labels);
    struct packed packed = {
        .position = position,
        .created_at = item_created_at_ms(item),
        .at = removal->at,
        .size = (uint32_t)(sizeof packed + item->key.length + labels_packed_size(labels, code) +
                           value.length),
        .key_length = (uint16_t)item->key.length,
        .labels_code = (uint8_t)code,
        .cause = removal->cause,
        .has_value = with_value,
    };
    char *out = room_for(feed, packed.size, chunk_bytes);
    if (!out) {
        while (feed->oldest)
            feed_drop_oldest(feed);
        feed->complete_from = position + 1;
        return;
    }
    out = text_copy(mempcpy(out, &packed, sizeof packed), item->key);
    text_copy(labels_pack(out, labels, code), value);
    feed->newest->end = position + 1;
    feed->newest->used_at = removal->now_us / 1000;
}

size_t feed_unpack(const char *bytes, struct event *event, uint64_t *position)
{
    struct packed packed;
    memcpy(&packed, bytes, sizeof packed);
    *position = packed.position;
    event->cause = packed.cause;
    event->has_value = packed.has_value;
    event->created_at = packed.created_at;
    event->at = packed.at;
    struct item *item = &event->item;
    item->key = (struct text){bytes + sizeof packed, packed.key_length};
    const char *value =
        labels_unpack(item->key.data + item->key.length, packed.labels_code, &item->labels);
    item->value = (struct text){value, (size_t)(bytes + packed.size - value)};
    return packed.size;
}

// The least position that a reader wants, here or away. Lowers `*until` to when that may change.
static uint64_t least_wanted(const struct feed *feed, uint64_t now, uint64_t *until)
{
    uint64_t least = UINT64_MAX;
    LIST_EACH (link, &feed->cursors)
        least = MIN(least, CONTAINER_OF(link, struct feed_cursor, link)->position);
    for (size_t i = 0; i < DEPARTURE_MINUTES; i++) {
        if (feed->departures[i].until > now) {
            least = MIN(least, feed->departures[i].position);
            *until = MIN(*until, feed->departures[i].until);
        }
    }
    return least;
}

uint64_t feed_trim(struct feed *feed, size_t kept_bytes, uint64_t now, bool *has_read_chunks)
{
    uint64_t due = CLOCK_NEVER, least = least_wanted(feed, now, &due);
    size_t read_bytes = 0;
    for (const struct chunk *chunk = feed->oldest; chunk && chunk->end <= least;
         chunk = chunk->next)
        read_bytes += bytes_of(chunk);
    while (feed->oldest && read_bytes &&
           (read_bytes > kept_bytes || feed->oldest->used_at + EVENTS_KEEP_MS <= now)) {
        read_bytes -= bytes_of(feed->oldest);
        feed_drop_oldest(feed);
    }
    *has_read_chunks = read_bytes && feed->oldest != feed->newest;
    // One that is not read yet may be by then.
    if (feed->oldest)
        due = MIN(due, (read_bytes ? feed->oldest->used_at : now) + EVENTS_KEEP_MS);
    return due;
}

void feed_attach(struct feed *feed, struct feed_cursor *cursor, uint64_t position)
{
    *cursor = (struct feed_cursor){.feed = feed, .position = position};
    list_init(&cursor->link);
    list_move_to_end(&feed->cursors, &cursor->link);
}

void feed_detach(struct feed_cursor *cursor, uint64_t now)
{
    struct feed *feed = cursor->feed;
    list_remove(&cursor->link);
    struct departure *departure = &feed->departures[now / 60000 % DEPARTURE_MINUTES];
    departure->position =
        departure->until > now ? MIN(departure->position, cursor->position) : cursor->position;
    feed->wanted_until = departure->until = now + EVENTS_KEEP_MS;
    cursor->feed = NULL;
}

static struct packed packed_at(const struct chunk *chunk, size_t offset)
{
    struct packed packed;
    memcpy(&packed, chunk->events.data + offset, sizeof packed);
    return packed;
}

bool feed_has_events_from(const struct feed *feed, uint64_t position)
{
    return feed->newest && feed->newest->end > position;
}

// False when no event is at or after its position.
static bool seek(struct feed_cursor *cursor)
{
    const struct feed *feed = cursor->feed;
    if (!feed_has_events_from(feed, cursor->position))
        return false;
    if (!cursor->chunk || cursor->chunk_number < feed->dropped_chunks) {
        cursor->chunk = feed->oldest;
        cursor->chunk_number = feed->dropped_chunks;
        cursor->offset = 0;
    }
    for (; cursor->chunk->end <= cursor->position; cursor->chunk_number++) {
        cursor->chunk = cursor->chunk->next;
        cursor->offset = 0;
    }
    while (packed_at(cursor->chunk, cursor->offset).position < cursor->position)
        cursor->offset += packed_at(cursor->chunk, cursor->offset).size;
    return true;
}

size_t feed_copy(struct feed_cursor *cursor, uint64_t until, uint64_t now, char *out)
{
    if (!seek(cursor))
        return 0;
    struct chunk *chunk = cursor->chunk;
    size_t start = cursor->offset, end = MIN(chunk->events.length, start + FEED_COPY_BYTES);
    while (cursor->offset < end) {
        struct packed packed = packed_at(chunk, cursor->offset);
        if (packed.position >= until)
            break;
        cursor->position = packed.position + 1;
        cursor->offset += packed.size;
    }
    chunk->used_at = now;
    memcpy(out, chunk->events.data + start, cursor->offset - start);
    return cursor->offset - start;
}
