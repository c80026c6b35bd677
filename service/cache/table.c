#include "service/cache/table.h"

#include <xxhash.h>

#include "service/base/macros.h"

// The header, the key and a small value. The hardware follows a longer one by itself.
#define PREFETCHED_ENTRY_LINES 3

uint64_t table_hash(const struct hash_secret *secret, struct text key)
{
    return XXH3_64bits_withSecret(key.data, key.length, secret->bytes, sizeof secret->bytes);
}

static unsigned tag_of(uint64_t hash)
{
    return (unsigned)(hash >> 56);
}

static uint32_t highest_bit(uint32_t number)
{
    return 1U << (31 - __builtin_clz(number));
}

// A bucket that does not exist yet is still part of the one that it will be split from.
static slot_id *bucket_of(const struct table *table, uint64_t hash)
{
    uint32_t high = highest_bit(table->bucket_count);
    uint32_t index = (uint32_t)hash & (2 * high - 1);
    return slot_id_at(&table->buckets, index < table->bucket_count ? index : index - high);
}

static void push(struct table *table, slot_id *bucket, slot_id id)
{
    table_slot(table, id)->next_in_bucket = *bucket;
    *bucket = id;
}

// Puts each slot of a chain into the bucket where it now belongs.
static void split(struct table *table, slot_id *bucket)
{
    slot_id id = *bucket;
    *bucket = 0;
    while (id) {
        slot_id next = table_slot(table, id)->next_in_bucket;
        push(table, bucket_of(table, table_hash_of(table, id)), id);
        id = next;
    }
}

static void add_bucket(struct table *table)
{
    uint32_t added = table->bucket_count++;
    *slot_id_at(&table->buckets, added) = 0;
    if (added)
        split(table, slot_id_at(&table->buckets, added - highest_bit(added)));
}

static void drop_bucket(struct table *table)
{
    uint32_t dropped = --table->bucket_count;
    for (slot_id id = *slot_id_at(&table->buckets, dropped), next; id; id = next) {
        next = table_slot(table, id)->next_in_bucket;
        push(table, slot_id_at(&table->buckets, dropped - highest_bit(dropped)), id);
    }
}

// Makes whatever leads to `id` in its bucket lead to `replacement`.
static void relink(struct table *table, slot_id id, slot_id replacement)
{
    slot_id *bucket = bucket_of(table, table_hash_of(table, id));
    if (*bucket == id) {
        *bucket = replacement;
        return;
    }
    struct slot *before = table_slot(table, *bucket);
    while (before->next_in_bucket != id)
        before = table_slot(table, before->next_in_bucket);
    before->next_in_bucket = replacement;
}

slot_id table_find(const struct table *table, struct text key, uint64_t hash)
{
    for (slot_id id = table->count ? *bucket_of(table, hash) : 0; id;) {
        const struct slot *slot = table_slot(table, id);
        if (slot->hash_tag == tag_of(hash) && text_equals(entry_key(slot_entry(slot)), key))
            return id;
        id = slot->next_in_bucket;
    }
    return 0;
}

// GCC takes a function that only prefetches for one with no effect, and drops the call.
__attribute__((always_inline)) static inline void prefetch_around(const struct table *table,
                                                                  const struct slot *slot)
{
    for (size_t line = 0; line < PREFETCHED_ENTRY_LINES; line++)
        __builtin_prefetch((const char *)slot->entry + line * CACHE_LINE);
    if (slot->newer)
        __builtin_prefetch(&table_slot(table, slot->newer)->older);
    if (slot->older)
        __builtin_prefetch(&table_slot(table, slot->older)->newer);
}

bool table_prefetch(const struct table *table, uint64_t hash, unsigned depth)
{
    if (table->count == 0)
        return false;
    const slot_id *bucket = bucket_of(table, hash);
    if (depth == 0) {
        __builtin_prefetch(bucket);
        return true;
    }
    for (slot_id id = *bucket; id;) {
        const struct slot *slot = table_slot(table, id);
        if (--depth == 0) {
            // A slot may lie across two lines.
            __builtin_prefetch(slot);
            __builtin_prefetch((const char *)(slot + 1) - 1);
            return true;
        }
        if (slot->hash_tag == tag_of(hash)) {
            prefetch_around(table, slot);
            break;
        }
        id = slot->next_in_bucket;
    }
    return false;
}

bool table_reserve(struct table *table, bool slot, bool deadline)
{
    size_t count = (size_t)table->count + slot;
    return count <= SLOT_ID_MAX && paged_reserve(&table->slots, count * sizeof(struct slot)) &&
           paged_reserve(&table->buckets, MAX(count, table->expected) * sizeof(slot_id)) &&
           paged_reserve(&table->heap.ids, (table->heap.count + deadline) * sizeof(slot_id));
}

void table_trim(struct table *table, size_t slack)
{
    if (table->count == 0)
        slack = 0;
    paged_trim(&table->slots, table->count * sizeof(struct slot) + slack);
    paged_trim(&table->buckets, table->bucket_count * sizeof(slot_id) + slack);
    paged_trim(&table->heap.ids, table->heap.count * sizeof(slot_id) + slack);
}

slot_id table_insert(struct table *table, struct entry *entry, uint64_t hash)
{
    slot_id id = ++table->count;
    while (table->bucket_count < MAX(table->count, table->expected))
        add_bucket(table);
    *table_slot(table, id) = (struct slot){.entry = entry, .hash_tag = tag_of(hash)};
    push(table, bucket_of(table, hash), id);
    return id;
}

bool table_remove(struct table *table, slot_id id)
{
    table_set_deadline(table, id, 0);
    relink(table, id, table_slot(table, id)->next_in_bucket);
    slot_id last = table->count--;
    if (id != last) {
        relink(table, last, id);
        *table_slot(table, id) = *table_slot(table, last);
        heap_renumber(&table->heap, &table->slots, id);
    }
    while (table->bucket_count > MAX(2 * table->count, table->expected))
        drop_bucket(table);
    table_trim(table, PAGED_PAGE / 2);
    return id != last;
}

void table_expect(struct table *table, uint32_t count)
{
    table->expected = count;
    while (table->bucket_count > MAX(table->count, count))
        drop_bucket(table);
    table_trim(table, 0);
}
