#include "service/journal/replay.h"

#include <stdlib.h>
#include <xxhash.h>

#include "service/base/clock.h"
#include "service/base/macros.h"
#include "service/base/units.h"

#define MISSED_BITS (8 * MIB)
// More than an entry and its index take beside the value.
#define STORE_OVERHEAD (16 * KIB)

static bool note_drop(void *context, const struct cache_record *change)
{
    struct replay *replay = context;
    if (change->kind == CACHE_RECORD_REMOVE && change->cause != CACHE_DELETED)
        replay->has_dropped = true;
    return true;
}

void replay_begin(struct replay *replay, struct cache *cache, size_t max_memory)
{
    uint64_t now = clock_now_ms();
    *replay = (struct replay){
        .cache = cache, .max_value = max_memory / 4, .now = now, .wall_now = clock_to_wall_ms(now)};
    cache_set_committer(cache, note_drop, replay);
    cache_set_phase(cache, CACHE_REPLAYING);
}

// With the date set back, it is still no further off than `longest`.
static uint64_t to_steady(const struct replay *replay, uint64_t wall_ms, uint64_t longest)
{
    if (wall_ms >= replay->wall_now)
        return replay->now + MIN(wall_ms - replay->wall_now, longest);
    return wall_ms ? replay->now - MIN(replay->wall_now - wall_ms, replay->now - 1) : 0;
}

static struct cache_expiry expiry_of(const struct replay *replay, const struct record *record)
{
    uint64_t idle_ms = MIN(record->expiry.idle_ms, DURATION_MAX_MS);
    return (struct cache_expiry){
        to_steady(replay, record->expiry.deadline, idle_ms ?: DURATION_MAX_MS),
        to_steady(replay, record->expiry.ttl_deadline, DURATION_MAX_MS), idle_ms};
}

static size_t bit_of(struct text key)
{
    return XXH3_64bits(key.data, key.length) % MISSED_BITS;
}

static bool note_missed(struct replay *replay, struct text key)
{
    if (!replay->missed && !(replay->missed = calloc(MISSED_BITS / 8, 1)))
        return false;
    size_t bit = bit_of(key);
    replay->missed[bit / 8] |= 1U << bit % 8;
    return true;
}

static bool was_missed(const struct replay *replay, struct text key)
{
    size_t bit = bit_of(key);
    return replay->missed[bit / 8] >> bit % 8 & 1;
}

// Entries that seem to have lapsed make way first. The second pass is for those that had not.
static void drop_lapsed(struct replay *replay, size_t value_length)
{
    size_t dropped = 0;
    struct cache_usage usage;
    do
        usage = cache_usage(replay->cache);
    while (usage.bytes + value_length + STORE_OVERHEAD > usage.ceiling &&
           cache_expire(replay->cache, replay->now, &dropped));
}

bool replay_apply(struct replay *replay, const struct record *record)
{
    if (replay->is_second_pass && !was_missed(replay, record->key))
        return true;
    struct cache_expiry expiry = expiry_of(replay, record);
    struct cache_change change = {
        .action = record->kind == RECORD_TOUCH ? CACHE_TOUCH : CACHE_DELETE,
        .key = record->key,
        .replayed = &expiry,
    };
    replay->newest_stamp = MAX(replay->newest_stamp, record->stamp);
    if (record->value.length > replay->max_value) {
        replay->has_dropped = true; // and the value before it is deleted
    } else if (record->kind == RECORD_STORE) {
        if (!replay->is_second_pass)
            drop_lapsed(replay, record->value.length);
        change.action = CACHE_STORE;
        change.entry = entry_create(record->key, record->labels, record->value);
        if (!change.entry)
            return false;
        change.entry->stamp = record->stamp;
    }
    struct cache_item item;
    enum cache_status status = cache_apply(replay->cache, &change, &item);
    if (status == CACHE_NOT_FOUND && change.action == CACHE_TOUCH && replay->has_dropped)
        return note_missed(replay, record->key);
    return status != CACHE_NO_MEMORY;
}

bool replay_again(struct replay *replay)
{
    replay->is_second_pass = replay->missed && !replay->is_second_pass;
    return replay->is_second_pass;
}

void replay_end(struct replay *replay)
{
    cache_expect(replay->cache, 0);
    cache_set_phase(replay->cache, CACHE_SERVING);
    cache_set_committer(replay->cache, NULL, NULL);
    free(replay->missed);
}
