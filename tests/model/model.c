#include "tests/model/model.h"

#include <stdio.h>
#include <stdlib.h>

#include "service/base/units.h"

struct model model;

// Exits, because cmocka's jump out of a listener would leave a shard locked.
_Noreturn void disagree(const char *file, int line, const char *what)
{
    printf("not ok - %s:%d, step %ju: %s\n", file, line, (uintmax_t)model.step, what);
    fflush(stdout);
    _Exit(EXIT_FAILURE);
}

uint64_t draw(uint64_t bound)
{
    return random_below(&model.seed, bound);
}

void check_status(enum cache_status status, enum cache_status expected)
{
    AGREE(status == expected);
    model.statuses_seen |= 1U << status;
}

uint64_t deadline_of(const struct key *key)
{
    uint64_t fixed = key->fixed_deadline ?: CLOCK_NEVER;
    return key->idle_ms ? MIN(fixed, key->used_at + key->idle_ms) : fixed;
}

bool is_live(const struct key *key)
{
    return key->is_held && !key->is_doomed && clock_now_ms() < deadline_of(key);
}

uint64_t time_left(const struct key *key)
{
    return is_live(key) && deadline_of(key) != CLOCK_NEVER ? deadline_of(key) - clock_now_ms() : 0;
}

bool is_leased(const struct key *key)
{
    return key->lease && clock_now_ms() < key->lease_deadline;
}

size_t pinned_count(void)
{
    size_t count = model.job_count;
    EACH_KEY (key)
        count += key->is_held && key->is_pinned;
    return count;
}

struct value value_of(struct text text)
{
    struct value value = {.length = text.length};
    text.length = MIN(text.length, sizeof value.start - 1);
    text_copy(value.start, text_trim(text));
    return value;
}

struct text value_spell(struct value value, char out[VALUE_ROOM])
{
    memset(out, ' ', value.length);
    text_copy(out, text_of(value.start));
    out[value.length] = '\0';
    return (struct text){out, value.length};
}

bool value_is(struct value value, struct text text)
{
    char spelled[VALUE_ROOM];
    return text_equals(text, value_spell(value, spelled));
}

struct key *key_of(const struct item *item)
{
    uint64_t number = KEYS;
    AGREE(units_parse_unsigned(item->key, &number) && number < KEYS);
    struct key *key = &model.keys[number];
    const struct settings *settings = &item->settings;
    AGREE(key->is_held && key->stamp == item->stamp && value_is(key->value, item->value));
    AGREE(settings->fixed_deadline == key->fixed_deadline && settings->idle_ms == key->idle_ms);
    AGREE(settings->is_pinned == key->is_pinned && strcmp(settings->queue, key->queue) == 0);
    return key;
}

struct model_job *job_of(const struct item *item)
{
    EACH_JOB (job) {
        if (job->stamp != item->stamp)
            continue;
        AGREE(text_equals(item->key, text_of(job->key->name)) && value_is(job->value, item->value));
        AGREE(item->settings.fixed_deadline == job->lapsed_at);
        AGREE(strcmp(item->settings.queue, job->queue) == 0);
        return job;
    }
    disagree(__FILE__, __LINE__, "a job that should not exist");
}

static void check_eviction(const struct key *victim)
{
    AGREE(model.may_evict && victim != model.spared && !victim->is_pinned);
    bool is_exact = model.options.max_entries && model.options.policy == CACHE_LRU;
    EACH_KEY (other) {
        AGREE(!other->is_held || clock_now_ms() < deadline_of(other));
        AGREE(!is_exact || !other->is_held || other->is_pinned ||
              other->used_in_step >= victim->used_in_step);
    }
}

void hear_removal(void *context UNUSED, const struct cache_removal *removal)
{
    struct key *key = key_of(removal->item);
    enum cache_cause cause = key->is_doomed ? CACHE_DELETED
                             : is_live(key) ? CACHE_EVICTED
                                            : CACHE_EXPIRED;
    AGREE(removal->cause == cause);
    AGREE(removal->at == (cause == CACHE_EXPIRED ? deadline_of(key) : clock_now_ms()));
    if (cause == CACHE_EVICTED)
        check_eviction(key);
    if (cause == CACHE_EXPIRED && *key->queue) {
        AGREE(model.job_count < JOBS_MAX);
        model.jobs[model.job_count++] = (struct model_job){
            key, key->value, key->queue, key->stamp, removal->at, .ready_at = removal->at};
    }
    key->is_held = key->is_doomed = false;
    model.size--;
    model.counts.removals[cause]++;
}
