#include "service/cache/table.h"

#include <xxhash.h>

#include "service/base/check.h"

// Enough for the cache misses of a split or of a walk's step to overlap.
#define GROUP_BITS 5
#define GROUP (1U << GROUP_BITS)
#define MERGED_MAX (3 * (size_t)GROUP)

uint64_t table_hash(const struct hash_secret *secret, struct text key)
{
    return XXH3_64bits_withSecret(key.data, key.length, secret->bytes, sizeof secret->bytes);
}

uint64_t table_hash_of(const struct table *table, entry_id id)
{
    return table_hash(table->secret, table_key_of(table, entry_at(table->slabs, id)));
}

static uint32_t highest_bit(uint32_t number)
{
    return 1U << (31 - __builtin_clz(number));
}

// A group that does not exist yet is still part of the one that it will be split from.
static uint32_t group_of(const struct table *table, uint32_t hash)
{
    uint32_t high = highest_bit(table->group_count), group = hash & (2 * high - 1);
    return group < table->group_count ? group : group - high;
}

static entry_id *buckets_of(const struct table *table, uint32_t group)
{
    return array_at(&table->buckets, (size_t)group * GROUP);
}

static entry_id *bucket_of(const struct table *table, uint64_t hash)
{
    return buckets_of(table, group_of(table, (uint32_t)hash)) + (hash >> (64 - GROUP_BITS));
}

const entry_id *table_bucket(const struct table *table, uint64_t hash)
{
    return table->count ? bucket_of(table, hash) : NULL;
}

entry_id table_find(const struct table *table, struct text key, uint64_t hash)
{
    for (entry_id id = table->count ? *bucket_of(table, hash) : 0; id;) {
        const struct entry *entry = entry_at(table->slabs, id);
        if (text_equals(table_key_of(table, entry), key))
            return id;
        id = entry->next_in_bucket;
    }
    return 0;
}

static void push(struct table *table, entry_id *bucket, entry_id id)
{
    entry_at(table->slabs, id)->next_in_bucket = *bucket;
    *bucket = id;
}

// Breadth first, so that all the chains are fetched at once. False if they do not all fit.
static bool gather(const struct table *table, uint32_t number, struct table_group *group)
{
    const entry_id *buckets = buckets_of(table, number);
    size_t count = 0;
    for (unsigned i = 0; i < GROUP; i++)
        count += (group->ids[count] = buckets[i]) != 0;
    for (size_t fetched = 0, i = 0; i < count && count < TABLE_GROUP_MAX; i++) {
        for (; fetched < count; fetched++) {
            const struct entry *entry = entry_at(table->slabs, group->ids[fetched]);
            __builtin_prefetch(entry);
            __builtin_prefetch((const char *)entry + CACHE_LINE - 1);
        }
        count += (group->ids[count] = entry_at(table->slabs, group->ids[i])->next_in_bucket) != 0;
    }
    group->count = count;
    return count < TABLE_GROUP_MAX;
}

// Empties a group, and puts its entries where they belong among `group_count`.
static void redistribute(struct table *table, uint32_t number, uint32_t group_count)
{
    entry_id chains[GROUP];
    memcpy(chains, buckets_of(table, number), sizeof chains);
    memset(buckets_of(table, number), 0, sizeof chains);
    table->group_count = group_count;
    for (unsigned i = 0; i < GROUP; i++) {
        for (entry_id id = chains[i], next; id; id = next) {
            next = entry_at(table->slabs, id)->next_in_bucket;
            push(table, bucket_of(table, table_hash_of(table, id)), id);
        }
    }
}

static void add_group(struct table *table)
{
    uint32_t added = table->group_count;
    memset(buckets_of(table, added), 0, GROUP * sizeof(entry_id));
    if (added == 0) {
        table->group_count = 1;
        return;
    }
    struct table_group prefetched;
    gather(table, added - highest_bit(added), &prefetched);
    redistribute(table, added - highest_bit(added), added + 1);
}

bool table_reserve(struct table *table, size_t count)
{
    return array_reserve(&table->buckets, roundup(count, GROUP));
}

void table_trim(struct table *table, size_t count)
{
    array_trim(&table->buckets, MAX(roundup(count, GROUP), (size_t)table->group_count * GROUP));
}

void table_insert(struct table *table, entry_id id, uint64_t hash)
{
    if (++table->count > table->group_count * GROUP)
        add_group(table);
    push(table, bucket_of(table, hash), id);
}

void table_replace(struct table *table, entry_id id, entry_id replacement, uint64_t hash)
{
    entry_id *link = bucket_of(table, hash);
    while (*link != id)
        link = &entry_at(table->slabs, *link)->next_in_bucket;
    *link = replacement;
}

// The margin keeps a table that is at a boundary from splitting and merging by turns. And entries
// that are deleted in the order of a walk leave the rest as dense as they were, so those must not
// merge.
bool table_shrink(struct table *table)
{
    if (table->group_count <= (table->count + table->count / 8) / GROUP + 2)
        return false;
    uint32_t last = table->group_count - 1;
    struct table_group from, to;
    gather(table, last, &from);
    to.count = 0;
    if (from.count)
        gather(table, last - highest_bit(last), &to);
    if (from.count + to.count > MERGED_MAX) {
        table->removals_before_shrinking = GROUP;
        return false;
    }
    redistribute(table, last, last);
    return true;
}

void table_remove(struct table *table, entry_id id, uint64_t hash)
{
    table_replace(table, id, entry_at(table->slabs, id)->next_in_bucket, hash);
    table->count--;
    if (table->removals_before_shrinking)
        table->removals_before_shrinking--;
    else
        table_shrink(table);
}

static uint32_t reversed(uint32_t bits)
{
    bits = __builtin_bswap32(bits);
    bits = (bits & 0x0F0F0F0F) << 4 | (bits >> 4 & 0x0F0F0F0F);
    bits = (bits & 0x33333333) << 2 | (bits >> 2 & 0x33333333);
    return (bits & 0x55555555) << 1 | (bits >> 1 & 0x55555555);
}

uint64_t table_position(uint64_t hash)
{
    return (uint64_t)reversed((uint32_t)hash) << (TABLE_POSITION_BITS - 32) | hash >> 40;
}

// For a group that is crowded, as when the keys of a listing are stored again in its order. False
// if even those in its range are too many.
static bool gather_range(const struct table *table, uint32_t number, struct table_group *group)
{
    group->count = 0;
    for (unsigned i = 0; i < GROUP; i++) {
        for (entry_id id = buckets_of(table, number)[i]; id;
             id = entry_at(table->slabs, id)->next_in_bucket) {
            uint64_t position = table_position(table_hash_of(table, id));
            if (position < group->start || position >= group->end)
                continue;
            if (group->count == TABLE_GROUP_MAX)
                return false;
            group->ids[group->count++] = id;
        }
    }
    return true;
}

void table_gather(const struct table *table, uint64_t position, struct table_group *group)
{
    uint64_t width = (uint64_t)1 << TABLE_POSITION_BITS;
    uint32_t number = 0;
    if (table->count) {
        number = group_of(table, reversed((uint32_t)(position >> (TABLE_POSITION_BITS - 32))));
        uint32_t high = highest_bit(table->group_count);
        bool is_split = number >= high || number + high < table->group_count;
        width = width / high >> is_split;
    }
    group->start = position & ~(width - 1);
    group->end = group->start + width;
    group->count = 0;
    if (table->count == 0 || gather(table, number, group))
        return;
    group->start = position;
    while (!gather_range(table, number, group)) {
        CHECK(group->end - position > 1);
        group->end -= (group->end - position) / 2;
    }
}
