// Keeps the cache in a directory. Each change is appended to a log before it takes effect; in the
// background the log is synced, and replaced by a snapshot once much of it is out of date.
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

struct journal_usage {
    uint64_t bytes;
    uint64_t last_sync_at; // Unix milliseconds, or 0
    uint64_t compactions, errors;
    bool is_writable, is_compacting;
};

// Locks the directory, and reads nothing yet. NULL, with the reason logged, when it cannot.
struct journal *journal_open(struct cache *cache, const struct journal_options *options);
// Fills the empty cache, which no other thread changes meanwhile, and then records its changes.
enum load_status journal_load(struct journal *journal);
// Call before the event streams end. Entries that lapse from now on are left to the next start.
void journal_begin_stop(struct journal *journal);
// Syncs it. No other thread changes the cache any more.
void journal_close(struct journal *journal);

struct journal_usage journal_usage(struct journal *journal);
