#include "service/events/history.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "service/base/clock.h"
#include "service/base/macros.h"
#include "service/base/memory.h"
#include "service/base/random.h"
#include "service/monitor/monitor.h"

// No event is smaller, which bounds the ring of pointers.
#define EVENT_BYTES_MIN 80
#define DROPS_PER_STEP 256
// Old events go in lumps, so that the thread that drops them seldom wakes.
#define AGEING_SLACK_MS 1000

// Who wants something kept: anyone attached now, or until a while after the last has left.
struct interest {
    size_t readers;
    _Atomic uint64_t until;
};

struct history {
    uint64_t epoch;
    size_t max_bytes, capacity;
    history_waker *wake;
    void *context;
    struct monitor *ageing;

    pthread_mutex_t lock; // covers the rest; the atomics may also be read without it
    struct interest events, values;
    struct event **ring;
    uint64_t first, next; // the positions held are first <= p < next
    _Atomic size_t bytes, readers;
    _Atomic bool missed; // an event has gone unrecorded since the last that is held
    bool is_awaited;
};

void event_release(struct event *event)
{
    if (atomic_fetch_sub(&event->references, 1) == 1)
        free(event);
}

static size_t cost_of(const struct event *event)
{
    return memory_block_bytes(event) + sizeof(struct event *);
}

static struct event **cell(const struct history *history, uint64_t position)
{
    return &history->ring[position % history->capacity];
}

static void drop_first(struct history *history)
{
    struct event *event = *cell(history, history->first++);
    history->bytes -= cost_of(event);
    event_release(event);
}

// A lost event uses up a position and takes all before it along, so every reader meets a gap.
static void account_for_missed(struct history *history)
{
    if (!history->missed)
        return;
    history->missed = false;
    while (history->first < history->next)
        drop_first(history);
    history->first = ++history->next;
}

static struct event *create_event(const struct history *history,
                                  const struct cache_removal *removal, uint64_t now)
{
    const struct entry *entry = removal->entry;
    bool has_value = removal->cause != CACHE_DELETED && now < history->values.until &&
                     entry->value_length <= MIN(HISTORY_VALUE_MAX, history->max_bytes / 2);
    struct text key = entry_key(entry), value = has_value ? entry_value(entry) : TEXT("");
    struct labels labels = has_value ? entry_labels(entry) : (struct labels){0};
    size_t offset = entry_value_offset(key, labels);
    struct event *event = malloc(sizeof *event + entry_block_size(offset + value.length));
    if (!event)
        return NULL;
    char *copy = (char *)(event + 1);
    text_copy(copy + offset, value);
    *event = (struct event){
        .references = 1,
        .cause = removal->cause,
        .has_value = has_value,
        .created_at = entry_created_at_ms(entry),
        .at = clock_to_wall_ms(removal->at),
        .added_at = now,
        .entry = entry_adopt(copy, key, labels, value.length),
    };
    return event;
}

static void append(struct history *history, struct event *event)
{
    size_t cost = cost_of(event);
    while (history->first < history->next && (history->bytes + cost > history->max_bytes ||
                                              history->next - history->first == history->capacity))
        drop_first(history);
    if (history->first == history->next)
        monitor_wake(history->ageing);
    *cell(history, history->next++) = event;
    history->bytes += cost;
}

static bool goes_unrecorded(struct history *history, uint64_t now)
{
    if (now < history->events.until)
        return false;
    if (history->missed)
        return true;
    // Under the lock, or a reader that is just attaching would be told of a gap.
    pthread_mutex_lock(&history->lock);
    bool unwanted = now >= history->events.until;
    history->missed |= unwanted;
    pthread_mutex_unlock(&history->lock);
    return unwanted;
}

static void hear(void *context, const struct cache_removal *removal)
{
    struct history *history = context;
    uint64_t now = removal->now_us / 1000;
    if (goes_unrecorded(history, now))
        return;
    struct event *event = create_event(history, removal, now);
    pthread_mutex_lock(&history->lock);
    if (!event)
        history->missed = true;
    account_for_missed(history);
    if (event)
        append(history, event);
    bool was_awaited = history->is_awaited;
    history->is_awaited = false;
    pthread_mutex_unlock(&history->lock);
    if (was_awaited)
        history->wake(history->context);
}

// When the oldest event must go: once it is too old, or nobody may come back for it.
static uint64_t first_goes_at(const struct history *history)
{
    if (history->first == history->next)
        return CLOCK_NEVER;
    uint64_t too_old_at = (*cell(history, history->first))->added_at + HISTORY_KEEP_MS;
    uint64_t unwanted_at = history->events.until;
    return MIN(too_old_at, unwanted_at);
}

static bool drop_old_events(void *context, struct monitor_pass *pass)
{
    struct history *history = context;
    uint64_t now = clock_now_ms();
    size_t dropped = 0;
    pthread_mutex_lock(&history->lock);
    for (; dropped < DROPS_PER_STEP && first_goes_at(history) <= now; dropped++)
        drop_first(history);
    pthread_mutex_unlock(&history->lock);
    pass->evicted += dropped;
    return dropped == DROPS_PER_STEP;
}

static uint64_t next_ageing(void *context)
{
    struct history *history = context;
    pthread_mutex_lock(&history->lock);
    uint64_t due = first_goes_at(history);
    pthread_mutex_unlock(&history->lock);
    return due == CLOCK_NEVER ? due : due + AGEING_SLACK_MS;
}

struct history *history_create(struct cache *cache, size_t max_bytes, history_waker *wake,
                               void *context)
{
    static const struct monitor_type ageing = {"history", drop_old_events, next_ageing, NULL};
    struct history *history = malloc(sizeof *history);
    if (!history)
        return NULL;
    *history = (struct history){
        .max_bytes = max_bytes,
        .capacity = max_bytes / EVENT_BYTES_MIN + 1,
        .wake = wake,
        .context = context,
        .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
        .first = 1,
        .next = 1,
    };
    random_fill(&history->epoch, sizeof history->epoch);
    history->ring = reallocarray(NULL, history->capacity, sizeof(struct event *));
    history->ageing = history->ring ? monitor_create(&ageing, history) : NULL;
    if (!history->ageing) {
        history_destroy(history);
        return NULL;
    }
    monitor_start(history->ageing);
    cache_add_listener(cache, hear, history);
    return history;
}

void history_destroy(struct history *history)
{
    monitor_destroy(history->ageing);
    while (history->first < history->next)
        drop_first(history);
    free(history->ring);
    free(history);
}

uint64_t history_epoch(const struct history *history)
{
    return history->epoch;
}

static void count_reader(struct interest *interest, int change)
{
    interest->readers += (size_t)change;
    interest->until = interest->readers ? CLOCK_NEVER : clock_now_ms() + HISTORY_KEEP_MS;
}

static uint64_t count_in(struct history *history, bool wants_values, int change)
{
    pthread_mutex_lock(&history->lock);
    if (wants_values)
        count_reader(&history->values, change);
    count_reader(&history->events, change);
    history->readers = history->events.readers;
    account_for_missed(history);
    uint64_t next = history->next;
    pthread_mutex_unlock(&history->lock);
    return next;
}

uint64_t history_attach(struct history *history, bool wants_values)
{
    return count_in(history, wants_values, 1);
}

void history_detach(struct history *history, bool wants_values)
{
    count_in(history, wants_values, -1);
}

size_t history_read(struct history *history, uint64_t *position, struct event **events, size_t most,
                    bool *gap)
{
    size_t count = 0;
    pthread_mutex_lock(&history->lock);
    *gap = *position < history->first || *position > history->next;
    if (*gap)
        *position = history->first;
    for (; !*gap && count < most && *position < history->next; count++) {
        events[count] = *cell(history, (*position)++);
        events[count]->references++;
    }
    if (*position == history->next)
        history->is_awaited = true;
    pthread_mutex_unlock(&history->lock);
    return count;
}

struct history_usage history_usage(const struct history *history)
{
    return (struct history_usage){history->readers, history->bytes};
}
