// How an entry lies in memory: one block of a slab, which other entries name by a 32-bit number.
//
//     header (40 bytes) | sliding? | timer? | large? | key | labels | value
//
// The key, labels and value do not change while anyone holds a reference, so a holder reads them
// with no lock. The lock of the entry's owner covers all the rest but `holders`.
#pragma once

#include "service/base/extent.h"
#include "service/cache/labels.h"

// 0 is no entry.
typedef uint32_t entry_id;

// A longer value has an extent of its own, so that no block takes long to copy.
#define ENTRY_INLINE_MAX 65534
#define ENTRY_LARGE (ENTRY_INLINE_MAX + 1)

#define ENTRY_HEAP_BITS 27
#define ENTRY_TICK_BITS 22
#define ENTRY_TICK_MASK ((1U << ENTRY_TICK_BITS) - 1)
#define ENTRY_DEADLINE_BITS 42 // 139 years of milliseconds

// `holders` counts the references, the cache's own among them. Above the count is the owner: the
// table that the entry is in. So it can be found from its block alone.
#define ENTRY_OWNER_SHIFT 24
#define ENTRY_COUNT_MASK ((1U << ENTRY_OWNER_SHIFT) - 1)
#define OWNER_NONE 0U
#define OWNER_REMOVED 255U // it has left, and others still hold it

// The eviction queues are numbered 0 and 1.
#define ENTRY_PINNED 2U

struct entry {
    _Atomic uint32_t holders;
    uint32_t inline_length : 16; // of the value, or ENTRY_LARGE
    uint32_t last_key_byte : 10; // one less than the key's length
    uint32_t labels_code : LABELS_CODE_BITS;
    uint32_t has_sliding : 1;
    uint32_t has_timer : 1;
    uint64_t stamp;

    uint64_t deadline : ENTRY_DEADLINE_BITS;
    uint64_t queued_at : ENTRY_TICK_BITS; // compares the eviction queues of different shards
    entry_id newer, older;
    uint32_t heap_position : ENTRY_HEAP_BITS; // if there is a deadline
    uint32_t fifo : 2;                        // its eviction queue, or ENTRY_PINNED
    uint32_t frequency : 2;                   // for S3-FIFO
    uint32_t colour : 1;                      // see purge.c
    entry_id next_in_bucket;                  // last, so as to lie beside the key
    char bytes[];
};

_Static_assert(sizeof(struct entry) == 40, "every entry pays for the header");

// A large entry has room for both of these, so that changing its settings never copies its value.
struct sliding {
    uint64_t idle_ms; // 0 if the room is unused
    uint64_t fixed_deadline;
    uint64_t recorded_at; // when the journal last heard of a use
};

struct timer {
    uint16_t queue_number; // 0 if the room is unused
    bool is_claimed;       // this and the rest are for a job
    uint32_t attempt;
    uint64_t lapsed_at;
};

struct large {
    struct extent extent;
    size_t length;
};

// What an item needs as an entry.
struct plan {
    size_t block_size;
    size_t extent_size; // 0 unless it is large
    unsigned labels_code;
    bool has_sliding, has_timer;
};

struct plan entry_plan(const struct item *item);
// Writes the key, the labels and the value. A large value is already in `extent`.
void entry_write(struct entry *entry, struct plan plan, const struct item *item,
                 struct extent extent);
// All but the deadline and the pin, which are also places in a heap and in a queue.
void entry_write_settings(struct entry *entry, const struct settings *settings,
                          uint16_t queue_number, uint64_t now);
struct text entry_value(const struct entry *entry);
// All but the name of its queue, and with no reference.
void entry_describe(const struct entry *entry, struct item *item);

static inline struct sliding *entry_sliding(const struct entry *entry)
{
    struct sliding *sliding = (struct sliding *)entry->bytes;
    return entry->has_sliding && sliding->idle_ms ? sliding : NULL;
}

static inline char *entry_after_sliding(const struct entry *entry)
{
    return (char *)entry->bytes + entry->has_sliding * sizeof(struct sliding);
}

static inline struct timer *entry_timer(const struct entry *entry)
{
    struct timer *timer = (struct timer *)entry_after_sliding(entry);
    return entry->has_timer && timer->queue_number ? timer : NULL;
}

static inline char *entry_after_timer(const struct entry *entry)
{
    return entry_after_sliding(entry) + entry->has_timer * sizeof(struct timer);
}

static inline struct large *entry_large(const struct entry *entry)
{
    return entry->inline_length == ENTRY_LARGE ? (struct large *)entry_after_timer(entry) : NULL;
}

static inline struct text entry_key(const struct entry *entry)
{
    size_t large = entry->inline_length == ENTRY_LARGE ? sizeof(struct large) : 0;
    return (struct text){entry_after_timer(entry) + large, (size_t)entry->last_key_byte + 1};
}

static inline bool entry_is_pinned(const struct entry *entry)
{
    return entry->fifo == ENTRY_PINNED;
}

static inline bool entry_has_lapsed(const struct entry *entry, uint64_t now)
{
    return entry->deadline && entry->deadline <= now;
}

static inline unsigned entry_owner(const struct entry *entry)
{
    return entry->holders >> ENTRY_OWNER_SHIFT;
}

static inline unsigned entry_references(const struct entry *entry)
{
    return entry->holders & ENTRY_COUNT_MASK;
}
