// A key, its value and the value's labels in one allocation. Once stored it never changes, so a
// holder of a reference reads it with no lock.
#pragma once

#include <stdint.h>

#include "service/base/text.h"

#define ENTRY_KEY_MAX 1024
#define ENTRY_LABEL_MAX 255
#define ENTRY_VALUE_MAX ((size_t)1 << 30)

// A label that the writer did not give has length 0. Those of an entry are NUL-terminated.
struct labels {
    struct text content_type, content_encoding;
};

// Read it through the functions below.
struct entry {
    uint64_t stamp; // never repeats for a key; holds the time of creation
    _Atomic uint32_t references;
    uint32_t value_length;
    uint16_t key_length;
    uint16_t common_type : 4;    // a frequent content type, by number, so that it takes no room
    uint16_t labels_length : 12; // of "type\0encoding\0", when either is spelled out
    char bytes[];                // key, labels, value
};

// The low bits of a stamp are drawn at random; the rest is Unix microseconds.
#define STAMP_SALT_BITS 12
// Set in `references` once the cache has let go of its own.
#define ENTRY_REMOVED 0x80000000U

// NULL without memory. The result is for cache_apply, or for free().
struct entry *entry_create(struct text key, struct labels labels, struct text value);

// The same in two steps, so that an upload lands in its final place: put the value at
// entry_value_offset() in a block from malloc, then make that block an entry.
size_t entry_value_offset(struct text key, struct labels labels);
struct entry *entry_adopt(void *block, struct text key, struct labels labels, size_t value_length);

// What to allocate for a block that must hold `bytes`.
static inline size_t entry_block_size(size_t bytes)
{
    return bytes > sizeof(struct entry) ? bytes : sizeof(struct entry);
}

struct labels entry_labels(const struct entry *entry);

static inline struct text entry_key(const struct entry *entry)
{
    return (struct text){entry->bytes, entry->key_length};
}

static inline struct text entry_value(const struct entry *entry)
{
    return (struct text){entry->bytes + entry->key_length + entry->labels_length,
                         entry->value_length};
}

static inline uint64_t entry_created_at_ms(const struct entry *entry)
{
    return (entry->stamp >> STAMP_SALT_BITS) / 1000;
}

// The caller holds a reference already, or is a visitor. Pair it with cache_release.
static inline struct entry *entry_retain(struct entry *entry)
{
    entry->references++;
    return entry;
}

static inline bool entry_is_removed(const struct entry *entry)
{
    return entry->references & ENTRY_REMOVED;
}
