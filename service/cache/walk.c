// Walks go through one shard after another, a group of its table at a time. A cursor is the shard's
// number above a position in that table.
#include <stdlib.h>

#include "service/cache/shard.h"

#define POSITION_MASK (((uint64_t)1 << TABLE_POSITION_BITS) - 1)

struct placed {
    uint64_t position;
    entry_id id;
};

static uint64_t position_of(const struct table *table, entry_id id)
{
    return table_position(table_hash_of(table, id));
}

static int compare_positions(const void *a, const void *b)
{
    uint64_t first = ((const struct placed *)a)->position;
    uint64_t second = ((const struct placed *)b)->position;
    return (first > second) - (first < second);
}

static void keep_in_order_from(const struct table *table, struct table_group *group, uint64_t from)
{
    struct placed placed[TABLE_GROUP_MAX];
    size_t count = 0;
    for (size_t i = 0; i < group->count; i++) {
        placed[count] = (struct placed){position_of(table, group->ids[i]), group->ids[i]};
        count += placed[count].position >= from;
    }
    qsort(placed, count, sizeof *placed, compare_positions);
    for (group->count = 0; group->count < count; group->count++)
        group->ids[group->count] = placed[group->count].id;
}

// Returns the cursor after the group, which may name a shard that does not exist.
static uint64_t gather(struct hold *hold, struct cache *cache, uint64_t cursor, bool leases,
                       struct text prefix, size_t unordered_most, struct table_group *group)
{
    hold_begin_politely(hold, cache, (unsigned)(cursor >> TABLE_POSITION_BITS));
    const struct table *table = leases ? &hold->shard->leases : &hold->shard->entries;
    uint64_t from = cursor & POSITION_MASK;
    table_gather(table, from, group);
    size_t count = 0;
    for (size_t i = 0; i < group->count; i++)
        if (text_starts_with(entry_key(hold_entry(hold, group->ids[i])), prefix))
            group->ids[count++] = group->ids[i];
    group->count = count;
    if (from > group->start || count > unordered_most)
        keep_in_order_from(table, group, from);
    return cursor - from + group->end;
}

static bool is_past_keys(const struct cache *cache, uint64_t cursor)
{
    return cursor >> TABLE_POSITION_BITS >= cache->shard_count;
}

uint64_t walk_step(struct hold *hold, struct cache *cache, uint64_t cursor, bool leases,
                   struct text prefix, struct table_group *group)
{
    uint64_t next = gather(hold, cache, cursor, leases, prefix, SIZE_MAX, group);
    return is_past_keys(cache, next) ? CACHE_WALK_END : next;
}

static uint64_t cursor_at(const struct hold *hold, entry_id id)
{
    return (uint64_t)(hold->shard - hold->cache->shards) << TABLE_POSITION_BITS |
           position_of(&hold->shard->entries, id);
}

bool cache_walk(struct cache *cache, uint64_t *cursor, struct text prefix, size_t most,
                cache_visitor *visit, void *context)
{
    bool has_stopped = false;
    if (!is_past_keys(cache, *cursor)) {
        struct hold hold;
        struct table_group group;
        *cursor = gather(&hold, cache, *cursor, false, prefix, most, &group);
        for (size_t i = 0; i < group.count && !has_stopped; i++) {
            const struct entry *entry = hold_entry(&hold, group.ids[i]);
            if (entry_has_lapsed(entry, hold.now) || sweep_dooms(cache, entry))
                continue;
            has_stopped = most-- == 0;
            struct item item;
            hold_describe(&hold, group.ids[i], &item);
            if (has_stopped)
                *cursor = cursor_at(&hold, group.ids[i]);
            else
                visit(context, &item);
        }
        hold_end(&hold);
    }
    if (is_past_keys(cache, *cursor))
        *cursor = CACHE_WALK_END;
    return !has_stopped;
}

// One that has lapsed is recorded too, since its event or its job is still to come.
static enum cache_status record_again(struct hold *hold, entry_id id)
{
    bool is_job = hold->shard->entries.is_by_stamp;
    if (!is_job && sweep_dooms(hold->cache, hold_entry(hold, id)))
        return CACHE_OK;
    struct item item;
    hold_describe(hold, id, &item);
    item.reference = id;
    return hold_record(hold, &(struct record){is_job ? RECORD_JOB : RECORD_STORE, NEED_COPY, &item,
                                              .overwrites = true});
}

// A timer only ever moves from its key's shard to the jobs, so it is looked for in that order.
enum cache_status cache_record_again(struct cache *cache, struct text key, uint64_t stamp,
                                     bool may_be_job, struct waiter *waiter)
{
    uint64_t hash = table_hash(&cache->secret, key);
    struct hold hold;
    hold_begin(&hold, cache, shard_index(cache, hash), 0);
    entry_id id = table_find(&hold.shard->entries, key, hash);
    if (id && hold_entry(&hold, id)->stamp != stamp)
        id = 0;
    if (!id && may_be_job) {
        hold_end(&hold);
        hold_begin(&hold, cache, JOBS_SHARD, 0);
        id = jobs_find(&hold, stamp);
    }
    hold.waiter = waiter;
    enum cache_status status = id ? record_again(&hold, id) : CACHE_OK;
    hold_end(&hold);
    return status;
}

enum cache_status cache_record_all(struct cache *cache, uint64_t *cursor, struct waiter *waiter)
{
    struct hold hold;
    struct table_group group;
    *cursor = gather(&hold, cache, *cursor, false, TEXT(""), 0, &group);
    hold.waiter = waiter;
    enum cache_status status = CACHE_OK;
    for (size_t i = 0; i < group.count && status == CACHE_OK; i++) {
        status = record_again(&hold, group.ids[i]);
        if (status != CACHE_OK)
            *cursor = cursor_at(&hold, group.ids[i]);
    }
    hold_end(&hold);
    uint64_t jobs_start = (uint64_t)JOBS_SHARD << TABLE_POSITION_BITS;
    if (*cursor > jobs_start + POSITION_MASK)
        *cursor = CACHE_WALK_END;
    else if (is_past_keys(cache, *cursor))
        *cursor = MAX(*cursor, jobs_start);
    return status;
}
