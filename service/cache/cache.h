// The core: a thread-safe map with deadlines, limits, pins and leases. It knows no HTTP, JSON or
// files. queue.h adds the jobs that its timers become, and hooks.h the ways to hear from it.
//
// No call here blocks or runs for long. One that cannot finish says CACHE_AGAIN or CACHE_BEHIND.
#pragma once

#include "service/base/buffer.h"
#include "service/base/waiter.h"
#include "service/cache/etag.h"
#include "service/cache/item.h"

struct cache;

enum cache_policy {
    CACHE_LRU,
    CACHE_S3FIFO,
};

// In the order of the enum, ending with NULL.
extern const char *const cache_policy_names[];

struct cache_options {
    size_t max_memory;  // for entries, jobs and their indexes
    size_t max_entries; // 0 for no limit
    enum cache_policy policy;
    size_t threads; // how many will use it at once; 0 for any number
};

enum cache_status {
    CACHE_OK,
    CACHE_CREATED,
    CACHE_NOT_FOUND,
    CACHE_PRECONDITION_FAILED,
    CACHE_LEASE_GRANTED,
    CACHE_LEASE_BUSY,
    CACHE_LEASE_LOST,
    CACHE_NOT_A_NUMBER,
    CACHE_OVERFLOW,
    CACHE_OUT_OF_RANGE,
    CACHE_NOT_A_LIMITER,
    CACHE_RATE_LIMITED,
    CACHE_BAD_TIMER, // it would have a queue but no deadline, or no pin
    CACHE_TIMER_TOO_LARGE,
    CACHE_NO_ROOM, // what cannot be evicted leaves none
    CACHE_TOO_MANY_QUEUES,
    CACHE_FOREIGN_JOB,
    CACHE_STALE_CURSOR,
    CACHE_NO_MEMORY,
    CACHE_NOT_RECORDED, // the recorder refused
    CACHE_NOT_DURABLE,  // it happened, and then the recorder failed
    CACHE_AGAIN,        // it has done a slice of the work; call again
    CACHE_BEHIND,       // the recorder is behind, and will wake the waiter; call again then
};

static inline bool cache_succeeded(enum cache_status status)
{
    return status == CACHE_OK || status == CACHE_CREATED;
}

// NULL without memory.
struct cache *cache_create(const struct cache_options *options);
// Every reference has been released, and no other thread is inside.
void cache_destroy(struct cache *cache);
// Any thread may drop an item's reference. 0 is fine.
void cache_release(struct cache *cache, uint32_t reference);
// Takes another, from a caller that holds one or from a hook.
void cache_retain(struct cache *cache, uint32_t reference);
// Whether the entry has left the cache, so that only references keep it in memory.
bool cache_is_removed(const struct cache *cache, uint32_t reference);

// ---- Reading

// The most keys that one call takes.
#define CACHE_KEYS_AT_ONCE 32

// Fills an item for each key, with a reference if it is live, and else with a stamp of 0. Unless
// `is_use`, it counts as no hit or miss, and as no use for `idle` and the eviction order.
// False, with no reference taken, when one entry has millions of them already.
bool cache_read(struct cache *cache, const struct text *keys, size_t count, bool is_use,
                struct item *items);
// For keys that are about to be used. In a large cache a look-up mostly waits for memory, and
// fetching for many keys together makes those waits overlap. cache_read does it by itself.
void cache_prefetch(struct cache *cache, const struct text *keys, size_t count);

// ---- Changing

enum cache_action {
    CACHE_STORE,
    CACHE_REPLACE,   // stores, but only over a live entry
    CACHE_INCREMENT, // an existing counter keeps its expiry if it has one
    CACHE_LIMIT,     // one decision of a rate limiter, which sets the deadline itself
    CACHE_TOUCH,     // changes the settings alone
    CACHE_DELETE,    // CACHE_OK if there was an entry, else CACHE_NOT_FOUND
    CACHE_TAKE,      // deletes, and hands the entry to the caller
};

// Settings that an existing entry keeps.
#define KEEP_DEADLINE 1U
#define KEEP_IDLE 2U
#define KEEP_PIN 4U
#define KEEP_QUEUE 8U

struct counting {
    int64_t amount, least, most;
};

struct rate {
    uint32_t count, burst, cost;
    uint64_t period_ms;
};

struct change {
    enum cache_action action;
    // The key, and what to store. Of its settings, `fixed_deadline` counts if it is set, and else
    // `ttl_ms` from now. A queue pins it.
    struct item item;
    unsigned keeps;
    bool pins_if_room; // for a new entry that is small and has a deadline, while few are pinned
    union {
        struct counting counting;
        struct rate rate;
    };
    uint64_t lease; // if not 0, the key's lease must be this one
    struct conditions conditions;
    // If this holds the value, a large one is stored with no copy. The cache frees it at the end.
    struct buffer body;
    // What earlier calls have done. They start as 0.
    size_t claimed_bytes, packed_bytes;
};

struct cache_outcome {
    // The key's entry afterwards, or the one that was taken, which alone has a reference. Without
    // one, only its stamp and its settings may be used.
    struct item item;
    int64_t number;                    // a counter's value; what remains of a limiter's burst
    uint64_t reset_us, retry_after_us; // of a limiter
};

// The one way to change a key: all of it happens, or none. Evicts other entries if it needs room.
// `waiter` may be NULL.
enum cache_status cache_apply(struct cache *cache, struct change *change, struct waiter *waiter,
                              struct cache_outcome *outcome);
// Ends a change that will not be called again.
void cache_abandon(struct cache *cache, struct change *change);
// Copies a large value into `body`, which cache_apply would otherwise do. False without memory.
bool cache_prepare_value(struct change *change);

// ---- Leases: the right to fill a key that is absent, or to refresh one that is old

struct lease {
    struct text key;
    uint64_t duration_ms; // 0 only looks
    bool refreshes;
    uint64_t refresh_ms; // if `refreshes`, the age from which a live entry gets a lease too
    // The answer.
    uint64_t token; // 0 unless it was granted
    uint64_t deadline;
};

// CACHE_OK on a hit, with a reference. Else CACHE_LEASE_GRANTED, or CACHE_NOT_FOUND if it only
// looked, or CACHE_LEASE_BUSY: then `waiter` is woken if the lease ends before its deadline.
enum cache_status cache_get_or_lease(struct cache *cache, struct lease *lease,
                                     struct waiter *waiter, struct item *item);
enum cache_status cache_give_up_lease(struct cache *cache, struct text key, uint64_t token);

// ---- Walking, in steps of some microseconds

// A walk meets each entry that is there from its start to its end, once. Any number is a safe
// cursor, and one that a walk stops at says nothing of keys outside its prefix.
#define CACHE_WALK_START 0
#define CACHE_WALK_END UINT64_MAX

// Runs under a lock, and must not call the cache.
typedef void cache_visitor(void *context, const struct item *item);

// Shows at most `most` live entries that have the prefix. False if it stopped at one more.
bool cache_walk(struct cache *cache, uint64_t *cursor, struct text prefix, size_t most,
                cache_visitor *visit, void *context);

// Starts as zeroes but for the first two.
struct purge {
    struct text prefix;
    bool takes_timers;
    size_t deleted, kept;
    enum {
        PURGE_LEASES,
        PURGE_ENTRIES,  // with a record for each
        PURGE_WAITING,  // to sweep, which one purge does at a time
        PURGE_SWEEPING, // with one record for all
    } stage;
    uint64_t cursor;
    bool is_swept; // another caller may have taken the last step
};

// One step of voiding the leases, then deleting the entries, that have a prefix.
enum cache_status cache_purge(struct cache *cache, struct purge *purge, struct waiter *waiter);
// Ends a purge that will not be called again.
void cache_abandon_purge(struct cache *cache, struct purge *purge);

// ---- Upkeep, for the monitors

// Removes one small batch of what was due by `until`, which has passed. False if there was nothing.
bool cache_expire(struct cache *cache, uint64_t until, size_t *expired);
// The earliest deadline, or CLOCK_NEVER. The first write that makes an earlier one then signals
// CACHE_EARLIER_DEADLINE. For one thread only.
uint64_t cache_watch_deadline(struct cache *cache);

struct cache_goal {
    size_t size, bytes;
};

// Unless the cache is within the goal, removes an entry that has lapsed or else the policy's
// victim. CACHE_NOT_FOUND when it removed nothing.
enum cache_status cache_evict(struct cache *cache, struct cache_goal goal);
// Whether writes keep to max_entries. They do from the start.
void cache_enforce_max_entries(struct cache *cache, bool enforce);

// Moves a few entries, so that pages come free. Returns the bytes moved or freed: 0 when there is
// nothing to gain for now.
size_t cache_pack(struct cache *cache);
// Shrinks an index that many removals have left too large. True while there is more to do.
bool cache_shrink_indexes(struct cache *cache);
// Whether enough of its pages is unused for packing to pay. If not, CACHE_SPARSE will say when.
bool cache_watch_sparseness(struct cache *cache);
// The most that extents should take in all, unless entries and transfers need more.
size_t cache_extent_ceiling(const struct cache *cache);

// Cheap enough to ask on every request.
struct cache_usage {
    size_t size, bytes;
    size_t unused_bytes;              // of max_memory
    size_t pinned_size, pinned_bytes; // jobs included
    size_t removed_bytes;             // entries that have left and still have readers
    size_t lease_bytes, hole_bytes;
};

enum cache_cause {
    CACHE_EXPIRED,
    CACHE_EVICTED,
    CACHE_DELETED,
    CACHE_CAUSES,
};

struct cache_counts {
    uint64_t hits, misses, puts, leases;
    uint64_t removals[CACHE_CAUSES];
};

struct cache_usage cache_usage(const struct cache *cache);
struct cache_counts cache_counts(struct cache *cache);
// The most that pinned entries and jobs may take.
struct cache_goal cache_pinned_share(const struct cache *cache);
