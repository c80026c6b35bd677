// Keeps the cache in a directory, as a log of records that is cut into segments. state.h says how.
#pragma once

#include "service/cache/cache.h"

struct journal;

struct journal_options {
    const char *path;
    struct cache_options limits;
    // Asked now and then during the load, which it ends by returning true.
    bool (*is_cancelled)(void);
};

enum load_status {
    LOAD_DONE,
    LOAD_CANCELLED,
    LOAD_FAILED, // the reason has been logged
};

enum journal_state {
    JOURNAL_LOADING,
    JOURNAL_WRITABLE,
    JOURNAL_FULL,      // the disk has room only for what makes the journal smaller
    JOURNAL_BROKEN,    // a write or a sync has failed, so the files may lack changes
    JOURNAL_REWRITING, // it is writing the whole cache again, to mend that
};

// In the order of the enum.
extern const char *const journal_state_names[];

struct journal_usage {
    enum journal_state state;
    uint64_t bytes;
    uint64_t last_sync_at; // Unix milliseconds, or 0
    uint64_t compactions, errors;
    bool is_compacting;
};

// Locks the directory, and reads nothing yet. NULL, with the reason logged, when it cannot.
struct journal *journal_open(struct cache *cache, const struct journal_options *options);
// Fills the empty cache, which no other thread changes meanwhile, and then records its changes.
enum load_status journal_load(struct journal *journal);
// Call before the event streams end. Entries that lapse from now on are left to the next start.
void journal_begin_stop(struct journal *journal);
// Writes and syncs what is left. No other thread changes the cache any more.
void journal_close(struct journal *journal);

// A mark that lies after every change so far.
uint64_t journal_mark(const struct journal *journal);
// CACHE_OK once the changes before the mark would outlive the process, or CACHE_NOT_DURABLE.
// Until then CACHE_BEHIND: the waiter will be woken, after a call of cache_flush_records.
enum cache_status journal_await(struct journal *journal, uint64_t mark, struct waiter *waiter);
// The soonest that the disk could count as slow, which has passed if it does.
uint64_t journal_late_at(const struct journal *journal);

struct journal_usage journal_usage(struct journal *journal);
