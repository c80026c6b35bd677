// The inside of a cache, for the files of this directory.
//
// One mutex covers each shard, and no thread holds two. All work on a shard happens inside a
// `hold`, whose end brings the cache's totals up to date, unlocks, and only then frees what was
// removed and sends the signals.
#pragma once

#include <pthread.h>
#include <stdalign.h>

#include "service/base/macros.h"
#include "service/cache/cache.h"
#include "service/cache/order.h"

#define SHARDS_MAX 64
#define LISTENERS_MAX 4
#define HANDLERS_MAX 2 // for each signal
// The most entries that one hold removes: some tens of microseconds of work.
#define REMOVALS_PER_HOLD 64
// In `victim_tick`, a shard with no entries.
#define NO_VICTIM UINT32_MAX

struct shard {
    alignas(CACHE_LINE) pthread_mutex_t lock;
    uint64_t hits, misses, puts; // beside the lock, whose line every call fetches anyway
    alignas(CACHE_LINE) struct table entries;
    struct order order;
    struct table leases; // each an entry with no value, whose stamp is the token
    uint64_t last_stamp;
    uint64_t removals[CACHE_CAUSES];
    size_t entry_bytes, lease_entry_bytes;
    // This shard's part of the cache's totals, as last added to them.
    size_t charged_size, charged_bytes, charged_lease_bytes;
    // Not yet added to the cache's running sums.
    size_t stored_bytes, removed_bytes;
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
    struct handler {
        cache_handler *handle;
        void *context;
    } handlers[CACHE_SIGNALS][HANDLERS_MAX];
    cache_committer *commit;
    void *commit_context;

    // Read often and written seldom.
    alignas(CACHE_LINE) _Atomic size_t ceiling, size_limit;
    _Atomic uint64_t watched_deadline;
    _Atomic enum cache_phase phase;
    alignas(CACHE_LINE) _Atomic uint32_t tick;

    alignas(CACHE_LINE) _Atomic size_t size, bytes;
    _Atomic size_t stored_bytes, removed_bytes, pinned_bytes, lease_bytes;

    // Each shard publishes these under its lock, so that a shard can be chosen without any.
    alignas(CACHE_LINE) _Atomic uint64_t earliest_deadline[SHARDS_MAX];
    _Atomic uint32_t victim_tick[SHARDS_MAX];

    struct shard shards[SHARDS_MAX];
};

struct hold {
    struct cache *cache;
    struct shard *shard;
    uint64_t now_us, now; // `now` is in milliseconds, rounded down
    bool changed;         // the shard's totals, first deadline or next victim may have moved
    unsigned signals;     // a bit for each enum cache_signal
    uint64_t ended_lease;
    unsigned removed_count;
    struct entry *removed[REMOVALS_PER_HOLD];
};

static inline unsigned shard_index(const struct cache *cache, uint64_t hash)
{
    return (unsigned)(hash >> 32) & (cache->shard_count - 1);
}

void hold_begin(struct hold *hold, struct cache *cache, unsigned shard);
void hold_end(struct hold *hold);

// The moment from which a duration counts: rounded up, so that nothing lapses early.
static inline uint64_t hold_start_time(const struct hold *hold)
{
    return (hold->now_us + 999) / 1000;
}

// Reserves room in the cache's totals for what the shard holds now, and this much more.
bool shard_charge(struct hold *hold, size_t entries, ptrdiff_t bytes);
bool shard_commit(struct hold *hold, const struct cache_record *record);
uint64_t shard_new_stamp(struct shard *shard);
// What an entry counts for in `entry_bytes`.
size_t shard_cost(const struct cache *cache, const struct entry *entry, bool sliding);

// The key's slot, or 0. An entry that is found to have lapsed is removed.
slot_id shard_find_live(struct hold *hold, struct text key, uint64_t hash);
struct cache_expiry shard_expiry(const struct slot *slot);
struct cache_expiry shard_expiry_from_now(const struct hold *hold, uint64_t ttl_deadline,
                                          uint64_t idle_ms);
struct cache_item shard_item(const struct hold *hold, const struct slot *slot);

// The one way out for an entry. False when the commit hook refuses. Slots may be renumbered.
bool shard_remove(struct hold *hold, slot_id id, enum cache_cause cause);
// Gives up the cache's reference, once the lock is free.
void shard_drop(struct hold *hold, struct entry *entry);

// read.c: counts a hit on the slot, and gives the caller a reference.
void read_hit(struct hold *hold, slot_id id, struct cache_item *item);

// lease.c
slot_id lease_find_live(struct hold *hold, struct text key, uint64_t hash);
bool lease_has_token(const struct shard *shard, slot_id id, uint64_t token);
void lease_remove(struct hold *hold, slot_id id);

// reclaim.c: as cache_evict, but never the key that `change`, if given, is about.
enum cache_status reclaim_one(struct cache *cache, const struct cache_change *change);
