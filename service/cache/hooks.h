// How the monitors, the events and the journal hear from a cache, and how the journal refills one.
// Set hooks while no other thread is changing the cache.
#pragma once

#include "service/cache/cache.h"

// ---- Listeners

struct cache_removal {
    const struct item *item; // valid during the call
    enum cache_cause cause;
    uint64_t at; // the deadline of an entry that expired, else now
    uint64_t now_us;
    uint64_t late_us;   // of an expiry: since its deadline, or since it was stored if that is later
    size_t freed_bytes; // that cache_usage does not show yet
};

// Hears once of each entry that leaves, other than by being overwritten while live. It runs under
// the shard's lock, so each key's events are in order. It must not block, and may call only
// cache_usage and cache_set_lent.
typedef void cache_listener(void *context, const struct cache_removal *removal);
void cache_add_listener(struct cache *cache, cache_listener *listener, void *context);

// ---- Signals

enum cache_signal {
    CACHE_EARLIER_DEADLINE,
    CACHE_ENTRIES_FULL, // a write took the size to max_entries
    CACHE_MEMORY_FULL,  // a write found that entries fill max_memory
    CACHE_ROOM_WANTED,  // a write needs room that is lent; the handler gives some back
    CACHE_SPARSE,
    CACHE_SIGNALS,
};

// Runs on the thread that caused the signal. It must not block, or call more than a listener may.
typedef void cache_handler(void *context);
void cache_on(struct cache *cache, enum cache_signal signal, cache_handler *handler, void *context);
// How much of the room that entries do not use is in use by someone who will give it back.
void cache_set_lent(struct cache *cache, size_t bytes);

// ---- Recording

enum record_kind {
    RECORD_STORE,
    RECORD_TOUCH, // new deadlines and idle time
    RECORD_REMOVE,
    RECORD_EXPIRE,
    RECORD_PURGE,     // the key is the prefix, and the deadline is when it began
    RECORD_JOB,       // a whole job
    RECORD_JOB_STATE, // its queue, attempt and deadline
    RECORD_JOB_END,
};

// How much a record is needed, which decides what a full disk still takes.
enum record_need {
    NEED_GROWTH,
    NEED_OPTIONAL, // it happens whether or not it is recorded
    NEED_REMOVAL,  // it leads to less being stored
    NEED_COPY,     // nothing has changed: the recorder asked to have it again
    NEED_PURGE,
};

// A recorder copies a value up to this size, and may retain the reference of a longer one.
#define RECORD_COPY_MAX 1024

struct record {
    enum record_kind kind;
    enum record_need need;
    const struct item *item;
    const struct item *outdated; // what it replaces or removes, or NULL
    // Of a store: the key was live. If it was not, whatever the records have there has lapsed.
    bool overwrites;
    bool takes_timers; // of a purge
};

// Each gives CACHE_OK, or a status that stops the change.
struct recorder {
    void *context;
    // Runs under the shard's lock, when nothing else can stop the change.
    enum cache_status (*record)(void *context, const struct record *record, struct waiter *waiter);
    // Whether it would take a store of the item, so that nothing is evicted in vain.
    enum cache_status (*would_store)(void *context, const struct item *item, struct waiter *waiter);
    // Nothing more is coming for now.
    void (*flush)(void *context);
};

// NULL for none.
void cache_set_recorder(struct cache *cache, const struct recorder *recorder);
// Whoever has changed or read the cache calls this before it sleeps.
void cache_flush_records(struct cache *cache);
// Records the entry or the job again, if it is still there.
enum cache_status cache_record_again(struct cache *cache, struct text key, uint64_t stamp,
                                     bool may_be_job, struct waiter *waiter);
// One step of a walk that records every entry and job again.
enum cache_status cache_record_all(struct cache *cache, uint64_t *cursor, struct waiter *waiter);

// ---- Replaying

enum cache_phase {
    CACHE_SERVING,
    // Nothing lapses, since a later record may extend it. Removals are old news: no listener hears
    // of them, and only evictions are counted. Only max_memory holds, with headroom.
    CACHE_REPLAYING,
    // Expiries are neither recorded nor told to listeners, which leaves them to the next start.
    CACHE_STOPPING,
};

// Any thread may be inside. On return, all that began in the phase before has ended.
void cache_set_phase(struct cache *cache, enum cache_phase phase);
// What entries may take during a replay and right after it.
size_t cache_replay_limit(const struct cache *cache);
// Applies a record, in that phase. CACHE_NOT_FOUND when what it is about is not there, and
// CACHE_NO_ROOM for a store that can never fit. It takes over `body`, which may hold the
// value, or be empty.
enum cache_status cache_restore(struct cache *cache, const struct record *record,
                                struct buffer *body);
bool cache_holds_pinned(struct cache *cache, struct text key);
// What is pinned, less the entries that have lapsed and will make no job. It walks the cache.
struct cache_goal cache_lasting_pins(struct cache *cache);
