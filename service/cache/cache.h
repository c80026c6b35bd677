// The core: a thread-safe map with deadlines, limits and leases. It knows no HTTP, JSON or files.
// Times are milliseconds on the steady clock of base/clock.h, and 0 is "no deadline".
#pragma once

#include "service/cache/entry.h"

struct cache;

enum cache_policy {
    CACHE_LRU,
    CACHE_S3FIFO,
};

// In the order of the enum, ending with NULL.
extern const char *const cache_policy_names[];

struct cache_options {
    size_t max_memory;  // for entries and their indexes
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
    CACHE_NO_MEMORY,
    CACHE_NOT_RECORDED, // the commit hook refused
};

enum cache_cause {
    CACHE_EXPIRED,
    CACHE_EVICTED,
    CACHE_DELETED,
    CACHE_CAUSES,
};

struct cache_expiry {
    uint64_t deadline;     // when the entry lapses unless it is used again
    uint64_t ttl_deadline; // when it lapses however much it is used
    uint64_t idle_ms;      // 0 when `deadline` does not slide
};

// An entry as one call saw it.
struct cache_item {
    struct entry *entry; // a reference that the caller gives to cache_release, or NULL
    uint64_t stamp;
    uint64_t ttl_ms; // the time left, at least 1; 0 for no deadline
};

// NULL without memory.
struct cache *cache_create(const struct cache_options *options);
// Every reference has been released, and no other thread is inside.
void cache_destroy(struct cache *cache);
// Any thread may drop a reference. NULL is fine.
void cache_release(struct cache *cache, struct entry *entry);

// ---- Reading. Neither finds an entry whose deadline has passed.

bool cache_get(struct cache *cache, struct text key, struct cache_item *item);
// Does not count as a hit, a miss, or a use for `idle` and the eviction order.
bool cache_peek(struct cache *cache, struct text key, struct cache_item *item);

// Keys that are about to be used. In a large cache a look-up mostly waits for memory, and fetching
// for many keys together makes those waits overlap. It changes nothing. Starts as all zeroes.
#define CACHE_PREFETCH_MAX 32
struct cache_upcoming {
    size_t count;
    uint64_t hashes[CACHE_PREFETCH_MAX];
};

// Fetches by itself each time that `upcoming` is full.
void cache_add_upcoming(struct cache *cache, struct cache_upcoming *upcoming, struct text key);
// Leaves `upcoming` empty.
void cache_fetch_upcoming(struct cache *cache, struct cache_upcoming *upcoming);
// Both at once, for as many of the keys as fit.
void cache_prefetch(struct cache *cache, const struct text *keys, size_t count);

// ---- Changing

#define CACHE_KEEP UINT64_MAX

enum cache_action {
    CACHE_STORE,     // stores `entry`
    CACHE_REPLACE,   // the same, but only over a live entry
    CACHE_INCREMENT, // adds `amount`; ttl_ms and idle_ms apply only if that creates the key
    CACHE_TOUCH,     // changes the expiry alone
    CACHE_DELETE,    // CACHE_OK if there was an entry, else CACHE_NOT_FOUND
    CACHE_TAKE,      // deletes, and hands the entry to the caller
};

struct cache_change {
    enum cache_action action;
    struct text key;
    struct entry *entry;      // new, with that key; cache_apply owns it whatever it returns
    uint64_t ttl_ms, idle_ms; // 0 for none, or CACHE_KEEP
    int64_t amount;
    uint64_t lease; // if not 0, the key's lease must be this one
    // If set, asked under the lock whether to go on. `stamp` is 0 when the key is absent.
    bool (*precondition)(void *context, uint64_t stamp);
    void *context;
    // If set, the change is being replayed: this is its expiry, the entry keeps the stamp it has,
    // and entries past their deadlines count as live, since a later change may extend them.
    const struct cache_expiry *replayed;
};

// The one way to change a key: all of it happens, or none. Evicts other entries if it needs room.
// `item` describes the result; it holds a reference only after CACHE_INCREMENT and CACHE_TAKE.
enum cache_status cache_apply(struct cache *cache, const struct cache_change *change,
                              struct cache_item *item);

// ---- Leases

struct cache_lease {
    uint64_t token; // when granted
    uint64_t deadline;
    uint64_t key_hash; // what CACHE_LEASE_ENDED will carry
};

// CACHE_OK with `item` on a hit. Else CACHE_LEASE_BUSY while another caller holds the lease, or
// CACHE_LEASE_GRANTED. A duration of 0 only looks: CACHE_NOT_FOUND in place of a grant.
enum cache_status cache_get_or_lease(struct cache *cache, struct text key, uint64_t duration_ms,
                                     struct cache_item *item, struct cache_lease *lease);
enum cache_status cache_give_up_lease(struct cache *cache, struct text key, uint64_t token);

// ---- Walking, in steps of some microseconds, each under one shard's lock

// A cursor is a plain number that counts down. A walk meets each entry that is there from its
// start to its end at least once. Any number is a safe cursor.
#define CACHE_WALK_START UINT64_MAX
#define CACHE_WALK_END 0

// Runs under the lock, and also sees entries that have lapsed but not left: their ttl_ms is 0 with
// a deadline set. It must not call the cache. False stops the step, to resume at this same entry.
typedef bool cache_visitor(void *context, struct entry *entry, const struct cache_expiry *expiry,
                           uint64_t ttl_ms);

void cache_walk(struct cache *cache, uint64_t *cursor, struct text prefix, cache_visitor *visit,
                void *context);

// Starts as {prefix, CACHE_WALK_START, CACHE_WALK_START}; is over when `entries` reaches the end.
struct cache_purge {
    struct text prefix;
    uint64_t leases, entries; // cursors
    size_t deleted;
};

// One step of voiding the leases, then deleting the entries, that have a prefix.
enum cache_status cache_purge(struct cache *cache, struct cache_purge *purge);

// ---- Upkeep, for the monitors

// Removes one small batch of what was due by `until`, which has passed. False if there was nothing.
bool cache_expire(struct cache *cache, uint64_t until, size_t *expired);
// The earliest deadline, or CLOCK_NEVER. The first write that makes an earlier one then signals
// CACHE_EARLIER_DEADLINE. For one thread only.
uint64_t cache_watch_deadline(struct cache *cache);
// Removes an entry that has lapsed, or else the policy's victim. CACHE_NOT_FOUND when empty.
enum cache_status cache_evict(struct cache *cache);
// Whether writes keep to max_entries. They do from the start.
void cache_enforce_max_entries(struct cache *cache, bool enforce);
// Makes writes keep to fewer bytes than max_memory, which is where the ceiling starts.
void cache_set_ceiling(struct cache *cache, size_t bytes);

// Cheap enough to ask on every request.
struct cache_usage {
    size_t size, bytes, ceiling;
    size_t pinned_bytes; // entries that have left and still have readers
    size_t lease_bytes;
};

struct cache_counts {
    uint64_t hits, misses, puts, leases;
    uint64_t removals[CACHE_CAUSES];
};

struct cache_usage cache_usage(const struct cache *cache);
struct cache_counts cache_counts(struct cache *cache);

// ---- Hooks. Set them while no other thread is changing the cache.

struct cache_removal {
    const struct entry *entry; // key, value and creation time; valid during the call
    enum cache_cause cause;
    uint64_t at; // the deadline of an entry that expired, else now
    uint64_t now_us;
};

// Hears once of each entry that leaves, other than by being overwritten while live. It runs under
// the shard's lock, so each key's events are in order, and it must not block or call the cache.
typedef void cache_listener(void *context, const struct cache_removal *removal);
void cache_add_listener(struct cache *cache, cache_listener *listener, void *context);

enum cache_signal {
    CACHE_EARLIER_DEADLINE,
    CACHE_ENTRIES_FULL, // a write took the size to max_entries
    CACHE_MEMORY_FULL,  // a write met the ceiling
    CACHE_GREW,         // another MiB has been stored
    CACHE_SHRANK,       // another MiB has been removed
    CACHE_LEASE_ENDED,  // `detail` is the key's hash, or 0 for several; lapsing is not signalled
    CACHE_COMMITTED,    // the commit hook took a store or a touch; the handler may slow the writer
    CACHE_SIGNALS,
};

// Runs on the thread that caused the signal, with no lock held.
typedef void cache_handler(void *context, uint64_t detail);
void cache_on(struct cache *cache, enum cache_signal signal, cache_handler *handler, void *context);

struct cache_record {
    enum {
        CACHE_RECORD_STORE,
        CACHE_RECORD_TOUCH,
        CACHE_RECORD_REMOVE,
    } kind;
    const struct entry *entry;
    struct cache_expiry expiry; // of a store or a touch
    enum cache_cause cause;     // of a removal
};

// Runs under the shard's lock when nothing else can stop the change. False refuses it, except
// that an expiry, and a deadline that slides on a read, happen all the same.
typedef bool cache_committer(void *context, const struct cache_record *record);
void cache_set_committer(struct cache *cache, cache_committer *commit, void *context);

enum cache_phase {
    CACHE_SERVING,
    // Removals are old news: no listener hears of them, and only evictions are counted. The same
    // entries may take a little more room than last time, so the limits are loosened.
    CACHE_REPLAYING,
    // Expiries are neither committed nor told to listeners, which leaves them to the next start.
    CACHE_STOPPING,
};

// Any thread may be inside. On return, all that began in the phase before has ended.
void cache_set_phase(struct cache *cache, enum cache_phase phase);
// During a replay: roughly how many entries will come, which spares rehashing them as the index
// grows. 0 ends that, and frees what a wrong guess took.
void cache_expect(struct cache *cache, size_t entries);
