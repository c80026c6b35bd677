// When a compaction starts, how fast it goes, and when writers must wait for it.
//
// With L bytes in the cache, it starts when the files hold 1.5 L + 16 MiB. The directory is to stay
// within 3 L + 64 MiB, so writers may add what the snapshot leaves of that, and then have to wait.
//
// Disk traffic at full speed delays requests and the log's syncs. So it works in small, spaced
// steps, and goes faster only as far as it must to end before the writers' allowance does.
#include "service/base/clock.h"
#include "service/journal/directory.h"
#include "service/journal/state.h"

// The 64 MiB, less a margin for growth steps and for writes in flight.
#define HEADROOM (60 * MIB)
// The most by which an entry's record can exceed its memory.
#define RECORD_EXCESS 16
// In reckoning its progress, this many bytes freed count as one written.
#define FREED_PER_WRITTEN 4

static uint64_t snapshot_bytes_max(struct cache_usage live)
{
    return live.bytes + live.size * RECORD_EXCESS;
}

// Without a snapshot that is being written.
static uint64_t file_bytes(const struct journal *journal)
{
    return journal->older_bytes + journal->tail.end;
}

static uint64_t bound_for(struct cache_usage live)
{
    return 3 * (uint64_t)live.bytes + HEADROOM;
}

// What the bound leaves for a log beside a new snapshot and `other_bytes`. When the cache has just
// shrunk the files are over the bound already, and waiting would not help.
static uint64_t room_beside(const struct journal *journal, struct cache_usage live,
                            uint64_t other_bytes)
{
    uint64_t bound = bound_for(live);
    uint64_t taken = other_bytes + journal->reserve + snapshot_bytes_max(live);
    return bound > taken + COMPACTION_SLACK ? bound - taken : COMPACTION_SLACK;
}

// On a disk that is nearly full it starts sooner, while there is still room for a snapshot.
bool pace_consider_compaction(struct journal *journal)
{
    if (journal->is_compacting)
        return true;
    struct cache_usage live = cache_usage(journal->cache);
    uint64_t free_bytes = directory_free_bytes(journal->directory);
    uint64_t most =
        live.bytes + live.bytes / 2 + MIN(COMPACTION_SLACK, FILE_OVERHEAD + free_bytes / 2);
    uint64_t files = file_bytes(journal);
    bool is_wanted = files > most || journal->unsafe_generation ||
                     (journal->lacks_expiries && !journal->is_full);
    if (is_wanted && clock_now_ms() >= journal->retry_at) {
        journal->is_compacting = true;
        journal->live_bytes = live.bytes;
        journal->appended = journal->freed_bytes = 0;
        journal->allowance = MIN(room_beside(journal, live, files), free_bytes / 4);
        journal->log_limit =
            room_beside(journal, live, snapshot_bytes_max(live) + COMPACTION_SLACK);
        monitor_wake(journal->compactor);
    }
    return is_wanted;
}

static bool is_over_allowance(const struct journal *journal)
{
    return journal->appended > MIN(journal->allowance + journal->freed_bytes, journal->log_limit);
}

void pace_note_append(struct journal *journal, size_t size)
{
    journal->appended += size;
    if (journal->is_compacting && is_over_allowance(journal))
        journal->holds_writers = true;
}

void pace_hold_writer(void *context, uint64_t detail)
{
    (void)detail;
    struct journal *journal = context;
    if (!journal->holds_writers)
        return;
    pthread_mutex_lock(&journal->lock);
    while (journal->holds_writers)
        pthread_cond_wait(&journal->compacted, &journal->lock);
    pthread_mutex_unlock(&journal->lock);
}

static void release_writers(struct journal *journal)
{
    journal->holds_writers = false;
    pthread_cond_broadcast(&journal->compacted);
}

void pace_note_end(struct journal *journal)
{
    journal->is_compacting = journal->is_cramped = false;
    release_writers(journal);
}

void pace_note_freed(struct journal *journal, uint64_t bytes)
{
    pthread_mutex_lock(&journal->lock);
    journal->freed_bytes += bytes;
    if (!is_over_allowance(journal))
        release_writers(journal);
    pthread_mutex_unlock(&journal->lock);
}

// It means to end when writers have used three quarters of their allowance. The files pass the
// bound only when the cache has shrunk.
bool pace_must_hurry(struct journal *journal)
{
    pthread_mutex_lock(&journal->lock);
    uint64_t done = journal->snapshot.size + journal->freed_bytes / FREED_PER_WRITTEN;
    uint64_t whole = journal->live_bytes + journal->older_bytes / FREED_PER_WRITTEN;
    bool is_behind = 0.75 * (double)MIN(journal->allowance, journal->log_limit) * (double)done <
                     (double)journal->appended * (double)whole;
    bool is_over_bound = file_bytes(journal) + journal->snapshot.size >
                         bound_for(cache_usage(journal->cache)) + journal->freed_bytes;
    bool writes_wait = journal->holds_writers || journal->unsafe_generation || journal->is_full ||
                       journal->is_cramped;
    pthread_mutex_unlock(&journal->lock);
    return is_behind || is_over_bound || writes_wait;
}
