// Entries, found by key. Jobs have a table too, whose keys are their stamps.
//
// Buckets come in groups, and the table uses linear hashing on those: it grows by splitting one
// group and shrinks by merging two, so there is never a rehash to wait for.
//
// Read backwards, the hash bits that choose the group give each entry a position. A group is then
// one range of positions, a split halves that range, and a walk in order of position misses
// nothing however the table is resized.
#pragma once

#include "service/cache/array.h"
#include "service/cache/slabs.h"

#define TABLE_POSITION_BITS 56
// The most that table_gather gives. A group has 32 to 74 entries on average.
#define TABLE_GROUP_MAX 256

// Drawn at start, so that clients cannot choose keys that collide.
struct hash_secret {
    unsigned char bytes[192];
};

// Empty when only the first three are set.
struct table {
    const struct slabs *slabs;
    const struct hash_secret *secret;
    bool is_by_stamp;
    uint32_t count, group_count;
    uint32_t removals_before_shrinking;
    struct array buckets;
};

// The low 32 bits choose the group, the next 8 are left for choosing a shard.
uint64_t table_hash(const struct hash_secret *secret, struct text key);
uint64_t table_hash_of(const struct table *table, entry_id id);
entry_id table_find(const struct table *table, struct text key, uint64_t hash);
// The bucket that a look-up starts at, or NULL in an empty table.
const entry_id *table_bucket(const struct table *table, uint64_t hash);

// Makes sure that it can hold `count` entries, so that inserting them cannot fail.
bool table_reserve(struct table *table, size_t count);
// Gives back what `count` entries do not need.
void table_trim(struct table *table, size_t count);
// The key is not there yet.
void table_insert(struct table *table, entry_id id, uint64_t hash);
void table_remove(struct table *table, entry_id id, uint64_t hash);
// Merges two groups if it has too many. A removal does that too, but may fall behind.
bool table_shrink(struct table *table);
// `replacement` has the same key and next_in_bucket.
void table_replace(struct table *table, entry_id id, entry_id replacement, uint64_t hash);

uint64_t table_position(uint64_t hash);

struct table_group {
    uint64_t start, end; // its positions
    size_t count;
    entry_id ids[TABLE_GROUP_MAX];
};

// The group that has `position`, or if it is crowded a range of it. The entries are in no order.
void table_gather(const struct table *table, uint64_t position, struct table_group *group);

static inline struct text table_key_of(const struct table *table, const struct entry *entry)
{
    return table->is_by_stamp ? (struct text){(const char *)&entry->stamp, sizeof entry->stamp}
                              : entry_key(entry);
}
