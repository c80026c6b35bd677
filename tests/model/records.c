// A journal in an array. However it is compacted, and whichever expiries it has had no room for,
// replaying it must give back the model.
#include "tests/model/model.h"

struct kept {
    struct record record;
    struct item item;
    char key[8];
    struct value value;
};

static struct buffer journal;
static size_t first;

static struct kept kept_at(size_t index)
{
    return ((struct kept *)journal.data)[index];
}

static size_t kept_count(void)
{
    return journal.length / sizeof(struct kept);
}

static enum cache_status keep(void *context UNUSED, const struct record *record,
                              struct waiter *waiter UNUSED)
{
    if (record->kind == RECORD_EXPIRE && draw(2))
        return CACHE_NOT_RECORDED;
    struct kept kept = {*record, *record->item, .value = value_of(record->item->value)};
    text_copy(kept.key, record->item->key);
    buffer_append(&journal, (struct text){(char *)&kept, sizeof kept});
    return CACHE_OK;
}

static void forget(void *context UNUSED)
{
    buffer_free(&journal);
    first = 0;
}

void keep_records(void)
{
    cache_set_recorder(cache, &(struct recorder){.record = keep});
    scratch_keep(&journal, forget);
}

void compact_records(struct key *key UNUSED)
{
    for (size_t end = first + draw(1 + (kept_count() - first) / 4); first < end; first++) {
        struct kept kept = kept_at(first);
        if (kept.record.kind == RECORD_STORE || kept.record.kind == RECORD_JOB)
            AGREE(cache_record_again(cache, text_of(kept.key), kept.item.stamp,
                                     item_has_queue(&kept.item), NULL) == CACHE_OK);
    }
}

// Not every use of an idle entry is recorded.
static uint64_t earliest_replayed_deadline(const struct key *key)
{
    return deadline_of(key) - (*key->queue ? 0 : key->idle_ms / 10);
}

static enum cache_status compare(void *context UNUSED, const struct record *record,
                                 struct waiter *waiter UNUSED)
{
    const struct item *item = record->item;
    uint64_t deadline = item->settings.deadline ?: CLOCK_NEVER;
    if (record->kind == RECORD_JOB) {
        struct model_job *job = job_of(item);
        AGREE(item->attempt == job->attempt && deadline == job->ready_at && !job->was_visited);
        job->was_visited = true;
    } else {
        struct key *key = key_of(item);
        AGREE(is_live(key) && !key->was_visited);
        AGREE(deadline <= deadline_of(key) && deadline >= earliest_replayed_deadline(key));
        key->was_visited = true;
    }
    return CACHE_OK;
}

static struct cache *replayed(void)
{
    struct cache *copy = cache_create(&(struct cache_options){.max_memory = GIB, .threads = 1});
    cache_set_phase(copy, CACHE_REPLAYING);
    for (size_t i = first; i < kept_count(); i++) {
        struct kept kept = kept_at(i);
        char spelled[VALUE_ROOM];
        kept.item.key = text_of(kept.key);
        kept.item.value = value_spell(kept.value, spelled);
        kept.item.labels = (struct labels){0};
        kept.record.item = &kept.item;
        enum cache_status status = cache_restore(copy, &kept.record, &(struct buffer){0});
        AGREE(status == CACHE_OK || status == CACHE_NOT_FOUND);
    }
    cache_set_phase(copy, CACHE_SERVING);
    while (cache_expire(copy, clock_now_ms(), &(size_t){0}))
        continue;
    return copy;
}

void replay_records(struct key *key UNUSED)
{
    reap();
    struct cache *copy = replayed();
    cache_set_recorder(copy, &(struct recorder){.record = compare});
    for (uint64_t cursor = CACHE_WALK_START; cursor != CACHE_WALK_END;)
        cache_record_all(copy, &cursor, NULL);
    cache_destroy(copy);
    EACH_KEY (each) {
        AGREE(each->was_visited || !is_live(each) ||
              earliest_replayed_deadline(each) <= clock_now_ms());
        each->was_visited = false;
    }
    EACH_JOB (job) {
        AGREE(job->was_visited);
        job->was_visited = false;
    }
}
