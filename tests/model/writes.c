// What each kind of change should answer, and should leave.
#include <stdio.h>
#include <stdlib.h>

#include "tests/model/model.h"

// A token takes no whole number of milliseconds to come back.
static const struct rate rate = {.count = 7, .burst = 5, .period_ms = 1000};
#define BUCKET (rate.burst * rate.period_ms)

static uint64_t draw_duration(bool may_keep)
{
    if (may_keep && draw(3) == 0)
        return KEEP;
    return draw(2) ? 0 : 1 + draw(draw(2) ? 20 : 2000);
}

static struct ask draw_ask(const struct key *key, struct counting *counting, uint64_t *stamp)
{
    enum cache_action action = draw(2) ? CACHE_STORE : (enum cache_action)draw(CACHE_TAKE + 1);
    // A limiter's deadline is its state, so no other change may keep its value.
    if (is_live(key) && key->is_limiter && (action == CACHE_TOUCH || draw(4)))
        action = CACHE_LIMIT;
    *stamp = draw(2) ? key->stamp : 0;
    struct ask ask = {
        .action = action,
        .pins_if_room = draw(8) == 0,
        .lease = draw(is_leased(key) ? 2 : 20) ? 0 : key->lease,
        .if_stamp = draw(4) ? NULL : stamp,
    };
    if (action == CACHE_LIMIT) {
        ask.rate = rate;
        ask.rate.cost = (uint32_t)draw(4);
        ask.keeps = KEEP_PIN;
        return ask;
    }
    bool may_keep = action == CACHE_REPLACE || action == CACHE_TOUCH;
    ask.ttl_ms = draw_duration(may_keep);
    ask.idle_ms = draw(2) ? 0 : draw_duration(may_keep);
    ask.deadline = ask.ttl_ms || draw(8) ? 0 : clock_now_ms() - 5 + draw(50);
    ask.pin = draw(8) < (model.step / 2000 % 4 ? 1 : 7); // in spells, to fill their share
    ask.queue = draw(8) ? "" : draw(2) ? "a" : "b";
    ask.keeps = (ask.pin || draw(2) ? 0 : KEEP_PIN) | (*ask.queue || draw(2) ? 0 : KEEP_QUEUE);
    *counting = (struct counting){draw(10) ? (int64_t)draw(21) - 10 : INT64_MAX,
                                  draw(4) ? INT64_MIN : 0, draw(4) ? INT64_MAX : 5};
    ask.counting = counting;
    return ask;
}

static enum cache_status count(const struct counting *counting, bool live, struct key *after)
{
    if (live && (after->is_limiter || after->value.start[0] == 'x'))
        return CACHE_NOT_A_NUMBER;
    __int128 sum = (__int128)(live ? strtoll(after->value.start, NULL, 10) : 0) + counting->amount;
    if ((counting->least == 0 && sum < 0) || (counting->most == 5 && sum > 5))
        return CACHE_OUT_OF_RANGE;
    if (sum > INT64_MAX)
        return CACHE_OVERFLOW;
    after->value = value_of(text_of(text("%jd", (intmax_t)sum)));
    return CACHE_OK;
}

static enum cache_status limit(uint32_t cost, bool live, struct key *after)
{
    if (live && !after->is_limiter)
        return CACHE_NOT_A_LIMITER;
    uint64_t now = clock_now_ms(), price = cost * rate.period_ms;
    after->level = live ? MIN(after->level + (now - after->level_at) * rate.count, BUCKET) : BUCKET;
    after->level_at = now;
    if (after->level < price)
        return CACHE_RATE_LIMITED;
    after->level -= price;
    after->value = (struct value){0};
    return CACHE_OK;
}

static enum cache_status settle(const struct ask *ask, bool live, struct key *after)
{
    uint64_t now = clock_now_ms();
    bool keeps_expiry = live && ask->action == CACHE_INCREMENT && deadline_of(after) != CLOCK_NEVER;
    if (ask->action == CACHE_LIMIT)
        after->fixed_deadline = now + howmany(BUCKET - after->level, rate.count);
    else if (!keeps_expiry && ask->ttl_ms != KEEP)
        after->fixed_deadline = ask->ttl_ms ? now + ask->ttl_ms : ask->deadline;
    if (!keeps_expiry && ask->idle_ms != KEEP)
        after->idle_ms = ask->idle_ms;
    const char *queue = ask->queue ?: "";
    after->queue = live && ask->keeps & KEEP_QUEUE ? after->queue : queue;
    after->is_pinned = *queue || (live && ask->keeps & KEEP_PIN ? after->is_pinned : ask->pin);
    after->used_at = now;
    after->used_in_step = model.step;
    return *after->queue && (!after->is_pinned || deadline_of(after) == CLOCK_NEVER)
               ? CACHE_BAD_TIMER
               : CACHE_OK;
}

static enum cache_status check_conditions(const struct key *key, const struct ask *ask)
{
    bool live = is_live(key);
    enum cache_action action = ask->action;
    if (ask->lease && !(is_leased(key) && ask->lease == key->lease))
        return CACHE_LEASE_LOST;
    if (!live && (action == CACHE_REPLACE || action == CACHE_TOUCH || action == CACHE_TAKE))
        return CACHE_NOT_FOUND;
    if (ask->if_stamp && *ask->if_stamp != (live ? key->stamp : 0))
        return CACHE_PRECONDITION_FAILED;
    return !live && action == CACHE_DELETE ? CACHE_NOT_FOUND : CACHE_OK;
}

static bool only_looks(const struct ask *ask)
{
    return ask->action == CACHE_LIMIT && ask->rate.cost == 0;
}

// `after` starts as a copy of the key.
static enum cache_status predict_write(const struct ask *ask, struct key *after)
{
    bool live = is_live(after), was_pinned = live && after->is_pinned;
    enum cache_status status = CACHE_OK;
    if (ask->action == CACHE_INCREMENT) {
        status = count(ask->counting, live, after);
    } else if (ask->action == CACHE_LIMIT) {
        status = limit(ask->rate.cost, live, after);
    } else if (ask->action != CACHE_TOUCH) {
        bool is_number = draw(3) == 0;
        after->value = value_of(text_of(numbered(is_number ? "" : "x", model.step)));
        after->value.length += draw(is_number ? 200 : draw(2) ? model.value_max : 1000);
    }
    if (status != CACHE_OK || only_looks(ask))
        return status;
    after->is_limiter = ask->action == CACHE_LIMIT;
    if ((status = settle(ask, live, after)) != CACHE_OK)
        return status;
    if (after->is_pinned && !was_pinned && model.options.max_entries &&
        pinned_count() >= model.options.max_entries * 3 / 4)
        return CACHE_NO_ROOM;
    return live ? CACHE_OK : CACHE_CREATED;
}

static bool pins_are_few(size_t count)
{
    return !model.options.max_entries || count * 4 < model.options.max_entries;
}

// Making room may remove pins that have lapsed, so those before and those after may have counted.
static void check_unasked_pin(const struct ask *ask, struct key *after, bool pins_were_few)
{
    bool may_be =
        ask->pins_if_room && deadline_of(after) != CLOCK_NEVER && after->value.length <= KIB;
    AGREE(last.is_pinned ? may_be && pins_are_few(pinned_count()) : !(may_be && pins_were_few));
    after->is_pinned = last.is_pinned;
}

static void note_write(struct key *key, const struct ask *ask, struct key *after)
{
    if (ask->action != CACHE_TOUCH) {
        AGREE(last.stamp > key->stamp);
        after->stamp = last.stamp;
        model.counts.puts++;
    }
    model.size += !key->is_held;
    *key = *after;
    key->is_held = true;
    key->is_doomed = false;
    AGREE(last.stamp == key->stamp && last.ttl_ms == time_left(key));
    AGREE(last.is_pinned == key->is_pinned && strcmp(last.queue, key->queue) == 0);
    AGREE(ask->action != CACHE_INCREMENT || last.number == strtoll(key->value.start, NULL, 10));
    if (key->is_limiter) { // its value is its own affair
        AGREE(peek(key->name));
        key->value = value_of(text_of(last.value));
    }
}

static void write_key(struct key *key, const struct ask *ask)
{
    if (!is_live(key))
        peek(key->name); // it may have been holding a pin
    struct key after = *key;
    enum cache_status expected = predict_write(ask, &after);
    struct cache_usage usage = cache_usage(cache);
    bool pins_were_few =
        pins_are_few(pinned_count()) && usage.pinned_bytes < model.options.max_memory / 4;
    size_t most_needed = after.value.length + 8 * KIB;
    model.spared = key;
    model.may_evict = model.options.max_entries
                          ? expected == CACHE_CREATED && model.size == model.options.max_entries
                          : cache_succeeded(expected) && usage.unused_bytes < most_needed;
    char spelled[VALUE_ROOM];
    const char *value = ask->action <= CACHE_REPLACE ? value_spell(after.value, spelled).data : "";
    enum cache_status status = fixture_apply(key->name, value, *ask);
    if (status == CACHE_NO_ROOM && cache_succeeded(expected) && after.is_pinned &&
        usage.pinned_bytes + most_needed > cache_pinned_share(cache).bytes)
        expected = status;
    check_status(status, expected);

    if (ask->action == CACHE_LIMIT && status != CACHE_NOT_A_LIMITER && status != CACHE_NO_ROOM) {
        uint64_t lacking =
            status == CACHE_RATE_LIMITED ? ask->rate.cost * rate.period_ms - after.level : 0;
        AGREE(last.number == (int64_t)(after.level / rate.period_ms));
        AGREE(last.reset_us == howmany((BUCKET - after.level) * 1000, rate.count));
        AGREE(last.retry_after_us == howmany(lacking * 1000, rate.count));
    }
    if (status == CACHE_RATE_LIMITED)
        key->used_in_step = model.step;
    if (status == CACHE_CREATED && !after.is_pinned)
        check_unasked_pin(ask, &after, pins_were_few);
    if (cache_succeeded(status) && !only_looks(ask)) {
        after.lease_deadline = 0;
        note_write(key, ask, &after);
    }
}

static void delete_key(struct key *key, const struct ask *ask)
{
    uint64_t left = time_left(key);
    key->is_doomed = true;
    check_status(fixture_apply(key->name, NULL, *ask), CACHE_OK);
    AGREE(!key->is_held);
    AGREE(ask->action != CACHE_TAKE ||
          (last.ttl_ms == left &&
           strcmp(value_of(text_of(last.value)).start, key->value.start) == 0));
    model.counts.hits += ask->action == CACHE_TAKE;
    key->lease_deadline = 0;
}

void change_key(struct key *key)
{
    struct counting counting;
    uint64_t stamp;
    struct ask ask = draw_ask(key, &counting, &stamp);
    bool deletes = ask.action == CACHE_DELETE || ask.action == CACHE_TAKE;
    enum cache_status refusal = check_conditions(key, &ask);
    if (refusal == CACHE_OK) {
        (deletes ? delete_key : write_key)(key, &ask);
        return;
    }
    check_status(fixture_apply(key->name, "", ask), refusal);
    if (deletes && refusal == CACHE_NOT_FOUND) {
        model.counts.misses += ask.action == CACHE_TAKE;
        key->lease_deadline = 0;
    }
}
