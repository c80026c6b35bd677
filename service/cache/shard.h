// The inside of a cache, for the files of this directory.
//
// One mutex covers each shard. All work on a shard happens inside a `hold`, so a function that
// takes one has the lock. The end of a hold brings the cache's totals up to date, unlocks, and only
// then frees what was removed and sends the signals.
//
// Jobs live in a shard of their own, whose lock also covers the queues. Locks are taken in this
// order: the sweep's, one shard's, the jobs', and last those
// of the slabs and the hooks.
#pragma once

#include "service/cache/heap.h"
#include "service/cache/hooks.h"
#include "service/cache/order.h"

#define SHARDS_MAX 64
#define JOBS_SHARD SHARDS_MAX
#define LISTENERS_MAX 4
#define LEASE_WAITLISTS 256
// What a step removes, unless it takes a whole group: some tens of microseconds of work.
#define REMOVALS_PER_STEP 64
// In `victim_tick`, a shard with nothing to evict.
#define NO_VICTIM UINT32_MAX
// Beyond QUEUES_MAX there is room for queues that only have claims waiting, and then for dead
// letters.
#define QUEUES_WITH_CLAIMS_MAX 3000
#define QUEUE_NUMBERS 4096

// Pinned entries have a heap of their own, so that a replay can drop the others alone. Among the
// jobs, which are all pinned, it holds those that are claimed.
enum heap_kind {
    HEAP_EVICTABLE,
    HEAP_PINNED,
    HEAP_LEASES,
    HEAPS,
};

struct shard {
    alignas(CACHE_LINE) pthread_mutex_t lock;
    // These are beside the lock, whose line every call fetches anyway.
    uint64_t now_us : 63;   // so that time never runs backwards for a key
    uint64_t is_paused : 1; // while a sweep begins
    uint64_t hits, misses;

    alignas(CACHE_LINE) _Atomic unsigned contenders;
    uint64_t puts, last_stamp;
    struct order order;
    struct table entries;
    struct table leases; // each an entry with no value, whose stamp is the token
    struct heap heaps[HEAPS];
    uint64_t removals[CACHE_CAUSES];
};

struct queue {
    char name[QUEUE_NAME_ROOM];
    uint16_t number;
    size_t scheduled, claimed, claimers;
    struct heap ready; // has room for every timer and job, so that becoming ready cannot fail
    struct waitlist waiters;
};

struct queues {
    size_t count;
    size_t members; // their timers and jobs
    struct queue *by_name[QUEUE_NUMBERS];
    struct queue *by_number[QUEUE_NUMBERS];
};

// A purge that has been recorded as a whole; see purge.c.
struct sweep {
    // These change only while every shard is paused.
    unsigned colour;
    bool takes_timers;
    uint64_t began_at;
    size_t prefix_length;
    char prefix[ITEM_KEY_MAX];

    _Atomic size_t deleted;
    pthread_mutex_t lock; // covers the rest
    uint64_t cursor;
    size_t kept;
    struct purge *purge; // or NULL if it has been abandoned
};

struct cache {
    // Fixed once threads are running.
    struct cache_options options;
    const struct policy *policy;
    unsigned shard_count;
    struct hash_secret secret;
    struct {
        cache_listener *hear;
        void *context;
    } listeners[LISTENERS_MAX];
    struct {
        cache_handler *handle;
        void *context;
    } handlers[CACHE_SIGNALS];
    struct recorder recorder;

    // Read often and written seldom.
    alignas(CACHE_LINE) _Atomic size_t size_limit, bytes_limit;
    _Atomic uint64_t watched_deadline;
    _Atomic enum cache_phase phase;
    alignas(CACHE_LINE) _Atomic uint32_t tick;

    // `bytes` includes the room that writes have claimed.
    alignas(CACHE_LINE) _Atomic size_t size, bytes, lent;
    _Atomic size_t pinned_size, pinned_bytes, removed_bytes, lease_bytes;

    // Each shard publishes these under its lock, so that a shard can be chosen without any.
    alignas(CACHE_LINE) _Atomic uint64_t earliest_deadline[SHARDS_MAX + 1];
    _Atomic uint32_t victim_tick[SHARDS_MAX];

    struct slabs slabs;
    struct sweep sweep;
    struct shard shards[SHARDS_MAX + 1];
    struct queues queues;
    struct waitlist lease_waiters[LEASE_WAITLISTS]; // by the key's hash
};

struct hold {
    struct cache *cache;
    struct shard *shard;
    enum cache_phase phase;
    struct waiter *waiter; // for the recorder, or NULL
    uint64_t now_us, now;  // `now` is in milliseconds, rounded down
    uint64_t wall_us;      // 0 until it is needed
    bool changed;          // the shard's first deadline or next victim may have moved
    unsigned signals;      // a bit for each enum cache_signal
    size_t freed_size, freed_bytes;
    unsigned dropped_count;
    entry_id dropped[TABLE_GROUP_MAX];
};

static inline unsigned shard_index(const struct cache *cache, uint64_t hash)
{
    return (unsigned)(hash >> 32) & (cache->shard_count - 1);
}

// An entry's owner says which shard it is in, and in which of its two tables.
static inline unsigned owner_for(const struct hold *hold, const struct table *table)
{
    return 1 + 2 * (unsigned)(hold->shard - hold->cache->shards) + (table == &hold->shard->leases);
}

static inline struct entry *hold_entry(const struct hold *hold, entry_id id)
{
    return entry_at(&hold->cache->slabs, id);
}

static inline struct heap *hold_heap_of(const struct hold *hold, const struct entry *entry)
{
    return &hold->shard->heaps[entry_is_pinned(entry) ? HEAP_PINNED : HEAP_EVICTABLE];
}

// The moment from which a duration counts: rounded up, so that nothing lapses early.
static inline uint64_t hold_start_time(const struct hold *hold)
{
    return (hold->now_us + 999) / 1000;
}

// ---- hold.c

// `now_us` was read during the caller's own call.
void hold_begin(struct hold *hold, struct cache *cache, unsigned shard, uint64_t now_us);
// For work that takes the same lock many times running: it lets those who wait for it go first.
void hold_begin_politely(struct hold *hold, struct cache *cache, unsigned shard);
void hold_end(struct hold *hold);
void cache_signal(struct cache *cache, enum cache_signal signal);

uint64_t hold_wall_us(struct hold *hold);
uint64_t hold_new_stamp(struct hold *hold);
enum cache_status would_store(struct cache *cache, const struct item *item, struct waiter *waiter);
enum cache_status hold_record(struct hold *hold, const struct record *record);
// With no reference.
void hold_describe(const struct hold *hold, entry_id id, struct item *item);
// With one.
void hold_hand_over(const struct hold *hold, entry_id id, struct item *item);
void hold_set_owner(const struct hold *hold, entry_id id, unsigned owner);
// Gives up the cache's reference, once the lock is free.
void hold_drop(struct hold *hold, entry_id id);

// What an entry counts for in `bytes`. It depends on nothing but the item and the policy, so that
// what fitted before a restart fits after it.
size_t cost_of_plan(const struct cache *cache, struct plan plan);
size_t cost_of_entry(const struct cache *cache, entry_id id);

// ---- shard.c: an entry's way in and out

// The key's entry, or 0. One that is found to have lapsed, or to have been swept, is removed.
entry_id shard_find_live(struct hold *hold, struct text key, uint64_t hash);
// Counts a use, which for an idle entry moves its deadline.
void shard_use(struct hold *hold, entry_id id);
// The deadline that the settings give from now on.
uint64_t shard_deadline_for(const struct hold *hold, const struct settings *settings);
// The one way out for an entry. Only the recorder can stop it, and never an expiry.
enum cache_status shard_remove(struct hold *hold, entry_id id, enum cache_cause cause);
// Gives the copy the header and the places of an entry in `table`, and drops that entry. `heap` is
// where it is if it has a deadline.
void shard_replace(struct hold *hold, struct table *table, struct heap *heap, entry_id id,
                   entry_id copy);

// ---- install.c

// One try at a change, under the lock.
struct attempt {
    struct hold hold;
    struct change *change;
    uint64_t hash;
    entry_id id; // the live entry, or 0
    // When it gave CACHE_AGAIN: what to do before the next try.
    struct shortage {
        bool lacks_entry;
        size_t growth; // in bytes
        size_t cost;
    } shortage;
};

// Makes `item` the key's entry, and fills in what it got. If it has the stamp of the entry that is
// there, it is that entry with other settings.
enum cache_status install(struct attempt *attempt, struct item *item);
// Runs `act` under the key's lock, making room between tries, and ends the change unless it is to
// be called again.
enum cache_status attempt_change(struct cache *cache, struct change *change, struct waiter *waiter,
                                 enum cache_status (*act)(struct attempt *, void *), void *context);

// ---- reclaim.c

// A slice of evicting and packing. CACHE_OK when the change is worth another try.
enum cache_status make_room(struct cache *cache, struct change *change, struct shortage shortage,
                            struct waiter *waiter);
// Takes the change's claim up to `growth` bytes, if they are free.
bool claim_bytes(struct cache *cache, struct change *change, size_t growth);

// ---- pack.c

// Whether holes take the process past its memory, so that they must go before it grows.
bool pack_is_urgent(const struct cache *cache);

// ---- arithmetic.c: these two fill in the value, which they keep in `digits`

enum cache_status counter_add(const struct item *old, struct counting counting, struct item *item,
                              char digits[32], struct cache_outcome *outcome);
// It sets the deadline too.
enum cache_status limiter_decide(const struct item *old, struct rate rate, uint64_t now_us,
                                 struct item *item, char digits[32], struct cache_outcome *outcome);

// ---- lease.c

entry_id lease_find_live(struct hold *hold, struct text key, uint64_t hash);
void lease_remove(struct hold *hold, entry_id id);

// ---- walk.c

// Begins a hold on the cursor's shard, and gathers the entries of its group that are still to come
// and have the prefix. Returns the cursor after them.
uint64_t walk_step(struct hold *hold, struct cache *cache, uint64_t cursor, bool leases,
                   struct text prefix, struct table_group *group);

// ---- purge.c

// Whether a sweep has deleted the entry, though it is still in its table.
bool sweep_dooms(const struct cache *cache, const struct entry *entry);
// For a replay: the whole sweep, as of the time given.
void sweep_all(struct cache *cache, struct text prefix, bool takes_timers, uint64_t began_at);

// ---- queues.c. `jobs` is a hold on the jobs' shard.

struct queue *queues_find(const struct hold *jobs, const char *name);
// Finds or creates it. The caller gives it a user before the hold ends.
// `most` is how many may exist.
enum cache_status queues_open(struct hold *jobs, const char *name, size_t most,
                              struct queue **queue);
// Makes room for one more timer or job, which the caller then counts.
bool queues_reserve(struct hold *jobs, struct queue *queue);
// Call when it has lost a timer, a job or a claimer. It may be freed.
void queues_tidy(struct hold *jobs, struct queue *queue);
// These two take the jobs' lock, for a timer in the shard that is held.
enum cache_status queues_schedule(const struct hold *hold, const char *name, uint16_t *number);
void queues_unschedule(const struct hold *hold, uint16_t number);

// ---- jobs.c

// Takes the jobs' lock, and makes a job of a timer that has left the shard that is held.
void jobs_adopt(const struct hold *hold, entry_id id, uint64_t lapsed_at);
entry_id jobs_find(const struct hold *jobs, uint64_t stamp);
struct heap *jobs_heap_of(const struct hold *jobs, const struct entry *job);
// Gives the job the item's queue, attempt and deadline.
enum cache_status jobs_update(struct hold *jobs, entry_id id, const struct item *item);
enum cache_status jobs_end(struct hold *jobs, entry_id id);
// Makes ready some of the jobs whose leases ran out by `until`.
void jobs_expire(struct hold *jobs, uint64_t until);
