// The inside of a journal, for journal.c, commit.c, pace.c and compaction.c.
//
// Locks are taken in this order: `syncing` or a shard's, then `lock`. Nothing waits for the disk to
// sync while it holds `lock`.
#pragma once

#include <pthread.h>

#include "service/base/macros.h"
#include "service/journal/disposal.h"
#include "service/journal/journal.h"
#include "service/journal/snapshot.h"
#include "service/journal/tail.h"
#include "service/monitor/monitor.h"

// How much more than it needs the log takes from the disk when it grows.
#define GROWTH_STEP (256 * KIB)
// The room for deletes grows with the cache, between these.
#define RESERVE_MIN (256 * KIB)
#define RESERVE_MAX (16 * MIB)
// How much of the files may be out of date, however small the cache.
#define COMPACTION_SLACK (16 * MIB)
// What two new files may take beyond their contents.
#define FILE_OVERHEAD (32 * KIB)

enum compaction_stage {
    COMPACTION_NONE,
    COMPACTION_WRITING,
    COMPACTION_FREEING,
};

struct journal {
    struct journal_options options;
    struct cache *cache;
    int directory;
    struct monitor *syncer, *compactor;
    pthread_mutex_t syncing; // keeps the log from being replaced during a sync

    // For the thread that compacts.
    _Atomic enum compaction_stage stage; // a stop also clears it
    struct snapshot snapshot;
    struct disposal disposal;
    uint64_t step_began_us;
    uint64_t worked_us; // in the steps before that one, without the pauses between them
    bool is_hurried;

    pthread_mutex_t lock; // covers the rest
    struct tail tail;
    uint64_t older_bytes; // of the files before it
    uint64_t newest_stamp;
    uint64_t reserve; // room in the log that only deletes may use
    uint64_t sync_due, unsynced_bytes, last_sync_at;
    uint64_t compactions, errors;

    // The log could not grow or be written. Each write tries again.
    bool is_full;
    // If not 0, the files up to this generation cannot be trusted to give back the cache. Nothing
    // is recorded until a later snapshot has replaced them.
    uint64_t unsafe_generation;
    bool lacks_expiries; // some went unrecorded, so a restart would announce them again

    bool is_compacting;
    bool is_cramped;     // the compaction needs all the space that the disk has left
    uint64_t retry_at;   // of a compaction that failed; 0 after one that did not
    uint64_t live_bytes; // in the cache when the compaction began
    uint64_t allowance;  // what may be appended, beyond what it frees, before writers wait for it
    uint64_t log_limit;  // the same, however much it frees: the next one needs room too
    uint64_t appended, freed_bytes; // since it began
    _Atomic bool holds_writers;
    pthread_cond_t compacted;
};

// commit.c
extern const struct monitor_type syncer_type;
cache_committer commit_change;
// Syncs a log, which is the current one or the one before. The caller holds `syncing`.
bool commit_sync(struct journal *journal, const struct tail *tail);
// For these three the caller holds `lock`.
bool commit_append(struct journal *journal, const struct encoded *record);
// Makes room for `size` bytes beside the reserve.
bool commit_make_room(struct journal *journal, size_t size);
void commit_schedule_sync(struct journal *journal);

// pace.c
cache_handler pace_hold_writer;
void pace_note_freed(struct journal *journal, uint64_t bytes);
bool pace_must_hurry(struct journal *journal);
// For these three the caller holds `lock`.
// Starts one if it is time to. True if one is wanted, now or later.
bool pace_consider_compaction(struct journal *journal);
void pace_note_append(struct journal *journal, size_t size);
void pace_note_end(struct journal *journal);

// compaction.c
extern const struct monitor_type compactor_type;
// Drops the one in progress, whose monitor has been stopped.
void compaction_abandon(struct journal *journal);
