#include "service/journal/replay.h"

#include <stdlib.h>
#include <xxhash.h>

#include "service/base/clock.h"
#include "service/base/units.h"

#define MISSED_BITS (8 * MIB)

// Stands in for the journal, to learn what the records do.
static enum cache_status take_note(void *context, const struct record *record,
                                   struct waiter *waiter)
{
    (void)waiter;
    const struct replay *replay = context;
    struct loaded *loaded = replay->loaded;
    if (record->outdated)
        loaded->outdated_bytes += record_size_of_item(record->outdated);
    loaded->has_dropped |= record->kind == RECORD_REMOVE && record->need == NEED_GROWTH;
    loaded->has_announced |= record->kind == RECORD_EXPIRE && replay->kind_in_hand == RECORD_STORE;
    return CACHE_OK;
}

void replay_begin(struct replay *replay, struct cache *cache, size_t max_memory,
                  struct loaded *loaded)
{
    *replay = (struct replay){
        .cache = cache, .loaded = loaded, .max_value = max_memory / 4, .now = clock_now_ms()};
    cache_set_recorder(cache, &(struct recorder){replay, .record = take_note});
    cache_set_phase(cache, CACHE_REPLAYING);
}

// With the date set back while the service was down, it is still no further off than `longest`.
static uint64_t to_steady(const struct replay *replay, uint64_t journal_ms, uint64_t longest)
{
    __int128 steady_ms = (__int128)journal_ms - replay->loaded->lead_ms;
    return journal_ms ? (uint64_t)MAX(MIN(steady_ms, (__int128)replay->now + longest + 1), 1) : 0;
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

// Pins and jobs were never dropped, and a purge cannot be applied to some keys alone. So the second
// pass leaves those as they are, and begins after the last purge.
static bool is_for_second_pass(const struct replay *replay, const struct decoded *decoded)
{
    enum record_kind kind = decoded->record.kind;
    struct text key = decoded->item.key;
    bool is_of_key = kind == RECORD_STORE || kind == RECORD_TOUCH || kind == RECORD_REMOVE ||
                     kind == RECORD_EXPIRE;
    if (!is_of_key || replay->count <= replay->last_purge)
        return false;
    size_t bit = bit_of(key);
    return (replay->missed[bit / 8] >> bit % 8 & 1) && !cache_holds_pinned(replay->cache, key);
}

static bool remove_key(struct replay *replay, const struct item *item)
{
    cache_restore(replay->cache, &(struct record){RECORD_REMOVE, .item = item}, NULL);
    return true;
}

static bool apply(struct replay *replay, struct decoded *decoded, struct buffer *body)
{
    struct record *record = &decoded->record;
    struct settings *settings = &decoded->item.settings;
    record->item = &decoded->item;
    settings->idle_ms = MIN(settings->idle_ms, DURATION_MAX_MS);
    settings->deadline =
        to_steady(replay, settings->deadline, settings->idle_ms ?: DURATION_MAX_MS);
    settings->fixed_deadline = to_steady(replay, settings->fixed_deadline, DURATION_MAX_MS);
    record->overwrites |= replay->is_second_pass; // or its expiry would be announced twice
    replay->kind_in_hand = record->kind;
    enum cache_status status = cache_restore(replay->cache, record, body);
    if (status == CACHE_NO_ROOM) {
        replay->loaded->has_dropped = true;
        return remove_key(replay, record->item);
    }
    if (status == CACHE_NOT_FOUND && record->kind == RECORD_TOUCH && replay->loaded->has_dropped)
        return note_missed(replay, record->item->key);
    return status == CACHE_OK || status == CACHE_NOT_FOUND;
}

// The file that holds the record may be closed before its last part comes.
static void begin_partial(struct replay *replay, const struct decoded *decoded)
{
    replay->partial.decoded = *decoded;
    struct item *item = &replay->partial.decoded.item;
    struct text *texts[] = {&item->key, &item->labels.content_type, &item->labels.content_encoding};
    char *out = replay->partial.texts;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        char *copy = out;
        out = text_copy(out, *texts[i]);
        texts[i]->data = copy;
    }
    replay->partial.missing = decoded->parts_length;
}

// Parts with no record before them are of one whose segment has been compacted away.
static bool add_part(struct replay *replay, struct text piece)
{
    struct decoded *decoded = &replay->partial.decoded;
    struct buffer *value = &replay->partial.value;
    if (!piece.length || piece.length > replay->partial.missing) {
        replay->partial.missing = 0;
        return true;
    }
    replay->partial.missing -= piece.length;
    if (replay->partial.is_dropped)
        return replay->partial.missing || remove_key(replay, &decoded->item);
    if (piece.length < decoded->parts_length) {
        if (!value->length && !buffer_resize(value, decoded->parts_length))
            return false;
        buffer_append(value, piece);
        piece = buffer_text(value);
    }
    decoded->item.value = piece;
    return replay->partial.missing || apply(replay, decoded, value);
}

bool replay_apply(struct replay *replay, struct decoded *decoded)
{
    if (decoded->form == DECODED_PART)
        return add_part(replay, decoded->item.value);
    replay->partial.missing = 0; // a crash has cut it short
    if (replay->partial.value.data)
        buffer_free(&replay->partial.value);
    replay->count++;
    if (replay->is_second_pass && !is_for_second_pass(replay, decoded))
        return true;
    if (decoded->record.kind == RECORD_PURGE)
        replay->last_purge = replay->count;

    struct loaded *loaded = replay->loaded;
    const struct item *item = &decoded->item;
    size_t length = decoded->parts_length ?: item->value.length;
    bool is_too_large = length > replay->max_value && !item->settings.is_pinned;
    bool is_dropped = is_too_large || (replay->is_second_pass && item->settings.is_pinned);
    loaded->has_dropped |= is_too_large;
    loaded->largest_record = MAX(loaded->largest_record, length + RECORD_SIZE_MAX);
    if (decoded->record.kind != RECORD_STORE && decoded->record.kind != RECORD_JOB)
        loaded->outdated_bytes += RECORD_SIZE_MIN + item->key.length;
    replay->partial.is_dropped = is_dropped;
    if (decoded->parts_length) {
        begin_partial(replay, decoded);
        return true;
    }
    return is_dropped ? remove_key(replay, item) : apply(replay, decoded, &replay->partial.value);
}

bool replay_again(struct replay *replay)
{
    replay->count = replay->partial.missing = 0;
    replay->is_second_pass = replay->missed && !replay->is_second_pass;
    return replay->is_second_pass;
}

void replay_end(struct replay *replay)
{
    cache_set_phase(replay->cache, CACHE_SERVING);
    cache_set_recorder(replay->cache, NULL);
    buffer_free(&replay->partial.value);
    free(replay->missed);
}
