// A compaction starts a new log, writes a snapshot beside it, then removes the older files.
#include <errno.h>

#include "service/base/clock.h"
#include "service/base/log.h"
#include "service/journal/directory.h"
#include "service/journal/state.h"

#define RETRY_MS 1000
// Writes 64 MB a second, half of what a small cloud disk takes, or frees twice that.
#define STEP_EVERY_MS 2
// What the disk is given to write, or to free, at once.
#define CALM_LUMP (256 * KIB)
#define HURRIED_LUMP (2 * MIB)

// A snapshot that cannot fit must not take the space that writes still have. One that just fits
// gets the log's reserve too: it is the only way out when the journal itself has filled the disk.
static bool claim_space(struct journal *journal)
{
    uint64_t free_bytes = directory_free_bytes(journal->directory);
    if (free_bytes > 2 * cache_usage(journal->cache).bytes + COMPACTION_SLACK)
        return true;
    uint64_t needed = snapshot_measure(journal->cache) + FILE_OVERHEAD;
    pthread_mutex_lock(&journal->lock);
    bool fits = free_bytes + tail_room(&journal->tail) >= needed;
    journal->is_cramped = fits && free_bytes < needed + GROWTH_STEP;
    if (journal->is_cramped)
        tail_trim(&journal->tail, RECORD_SIZE_MIN);
    pthread_mutex_unlock(&journal->lock);
    errno = ENOSPC;
    return fits;
}

// The old log is synced before the new one ever is, so only the last log can have a synced record
// missing before it.
static bool start_new_log(struct journal *journal, uint64_t generation)
{
    struct tail fresh;
    if (!tail_create(&fresh, journal->directory, generation))
        return false;
    struct encoded end;
    record_encode(&(struct record){.kind = RECORD_END}, &end);

    pthread_mutex_lock(&journal->syncing);
    pthread_mutex_lock(&journal->lock);
    bool is_closed = !journal->unsafe_generation && tail_allocate(&journal->tail, end.size) &&
                     commit_append(journal, &end);
    struct tail old = journal->tail;
    if (!is_closed)
        journal->unsafe_generation = old.generation;
    journal->tail = fresh;
    journal->older_bytes += old.end;
    journal->snapshot.generation = generation;
    journal->snapshot.newest_stamp = journal->newest_stamp;
    journal->lacks_expiries = false;
    pthread_mutex_unlock(&journal->lock);
    tail_trim(&old, 0);
    bool succeeded = !is_closed || commit_sync(journal, &old);
    pthread_mutex_unlock(&journal->syncing);
    tail_close(&old);
    return succeeded;
}

static bool begin(struct journal *journal)
{
    journal->worked_us = 0;
    pthread_mutex_lock(&journal->lock);
    uint64_t generation = journal->tail.generation;
    // A second try uses the log that the first one started, so that failures do not pile up files.
    bool has_new_log = journal->retry_at && journal->snapshot.generation == generation &&
                       journal->unsafe_generation != generation;
    pthread_mutex_unlock(&journal->lock);
    return claim_space(journal) && (has_new_log || start_new_log(journal, generation + 1)) &&
           snapshot_begin(&journal->snapshot);
}

// The snapshot lacks what changed while it was written, so the log must be on the disk first.
static bool publish(struct journal *journal)
{
    pthread_mutex_lock(&journal->syncing);
    pthread_mutex_lock(&journal->lock);
    struct tail tail = journal->tail;
    bool is_trusted = journal->unsafe_generation != tail.generation;
    pthread_mutex_unlock(&journal->lock);
    errno = EIO;
    bool is_synced = is_trusted && commit_sync(journal, &tail);
    pthread_mutex_unlock(&journal->syncing);
    return is_synced && snapshot_publish(&journal->snapshot);
}

static void note_success(struct journal *journal)
{
    journal->compactions++;
    journal->retry_at = 0;
    journal->older_bytes = journal->snapshot.size;
    if (journal->unsafe_generation && journal->unsafe_generation < journal->snapshot.generation) {
        journal->unsafe_generation = 0;
        log_write(LOG_INFO, "the journal has been rewritten, and takes writes");
    }
    if (!journal->unsafe_generation)
        commit_make_room(journal, 0);
}

static void note_failure(struct journal *journal, int error)
{
    if (!journal->retry_at)
        log_write(LOG_WARN, "cannot compact the journal in %s: %s; it will be tried again",
                  journal->options.path, strerror(error));
    journal->errors++;
    // Failures take at most a fifth of the time, however long each of them is.
    uint64_t now_us = clock_now_us();
    uint64_t worked_ms = (journal->worked_us + now_us - journal->step_began_us) / 1000;
    journal->retry_at = now_us / 1000 + MAX(RETRY_MS, 4 * worked_ms);
}

static void close_files(struct journal *journal)
{
    if (journal->stage != COMPACTION_NONE)
        snapshot_close(&journal->snapshot);
    disposal_close(&journal->disposal);
    journal->stage = COMPACTION_NONE;
}

static void finish(struct journal *journal, bool succeeded, int error)
{
    close_files(journal);
    pthread_mutex_lock(&journal->lock);
    pace_note_end(journal);
    if (succeeded)
        note_success(journal);
    else
        note_failure(journal, error);
    if (pace_consider_compaction(journal))
        commit_schedule_sync(journal);
    pthread_mutex_unlock(&journal->lock);
}

void compaction_abandon(struct journal *journal)
{
    close_files(journal);
    pthread_mutex_lock(&journal->lock);
    pace_note_end(journal);
    journal->retry_at = CLOCK_NEVER;
    pthread_mutex_unlock(&journal->lock);
}

static size_t lump_bytes(const struct journal *journal)
{
    return journal->is_hurried ? HURRIED_LUMP : CALM_LUMP;
}

// The three stages return false when the compaction has ended.

static bool go_on_if(struct journal *journal, bool succeeded)
{
    if (!succeeded)
        finish(journal, false, errno);
    return succeeded;
}

static bool start_if_wanted(struct journal *journal)
{
    pthread_mutex_lock(&journal->lock);
    bool is_wanted = journal->is_compacting;
    pthread_mutex_unlock(&journal->lock);
    if (!is_wanted)
        return false;
    journal->stage = COMPACTION_WRITING;
    return go_on_if(journal, begin(journal));
}

static bool write_some(struct journal *journal)
{
    if (journal->snapshot.cursor != CACHE_WALK_END)
        return go_on_if(journal, snapshot_step(&journal->snapshot, lump_bytes(journal)));
    journal->stage = COMPACTION_FREEING;
    return go_on_if(journal, publish(journal));
}

static bool free_some(struct journal *journal)
{
    uint64_t generation = journal->snapshot.generation;
    uint64_t freed = disposal_step(&journal->disposal, generation, lump_bytes(journal));
    if (!freed) {
        bool succeeded = directory_keep(journal->directory, generation, generation);
        finish(journal, succeeded, errno);
        return false;
    }
    pace_note_freed(journal, freed);
    return true;
}

static bool compact(void *context, struct monitor_pass *pass)
{
    (void)pass;
    static bool (*const stages[])(struct journal *) = {start_if_wanted, write_some, free_some};
    struct journal *journal = context;
    journal->step_began_us = clock_now_us();
    journal->is_hurried = stages[journal->stage](journal) && pace_must_hurry(journal);
    journal->worked_us += clock_now_us() - journal->step_began_us;
    return journal->is_hurried;
}

static uint64_t next_step(void *context)
{
    const struct journal *journal = context;
    return journal->stage == COMPACTION_NONE ? CLOCK_NEVER
                                             : journal->step_began_us / 1000 + STEP_EVERY_MS;
}

const struct monitor_type compactor_type = {"compaction", compact, next_step, NULL};
