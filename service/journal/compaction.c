// A compaction starts a new log, writes a snapshot beside it, then removes the older files.
//
// With L bytes in the cache, it starts when the files hold 1.5 L + SLACK. The directory is to stay
// within 3 L + 64 MiB, so writers may add what the snapshot leaves of that, and then have to wait.
//
// Disk traffic at full speed delays requests and the log's syncs. So it works in small, spaced
// steps, and goes faster only as far as it must to end before the writers' allowance does.
#include <errno.h>

#include "service/base/clock.h"
#include "service/base/log.h"
#include "service/journal/directory.h"
#include "service/journal/state.h"

#define SLACK (16 * MIB)
// The 64 MiB, less a margin for growth steps and for writes in flight.
#define HEADROOM (60 * MIB)
// The most by which an entry's record can exceed its memory.
#define RECORD_EXCESS 16
// What two new files may take beyond their contents.
#define FILE_OVERHEAD (32 * KIB)
#define RETRY_MS 1000
// Writes 64 MB a second, half of what a small cloud disk takes, or frees twice that.
#define STEP_EVERY_MS 2
// What the disk is given to write, or to free, at once.
#define CALM_LUMP (256 * KIB)
#define HURRIED_LUMP (2 * MIB)
// In reckoning its progress, this many bytes freed count as one written.
#define FREED_PER_WRITTEN 4

// When the cache has just shrunk the files are over the bound already, and waiting would not help.
static uint64_t allowance_for(const struct journal *journal, struct cache_usage live)
{
    uint64_t bound = 3 * (uint64_t)live.bytes + HEADROOM;
    uint64_t taken = journal->older_bytes + journal->tail.end + journal->reserve + live.bytes +
                     live.size * RECORD_EXCESS;
    return bound > taken + SLACK ? bound - taken : SLACK;
}

// On a disk that is nearly full it starts sooner, while there is still room for a snapshot.
bool compaction_consider(struct journal *journal)
{
    if (journal->is_compacting)
        return true;
    struct cache_usage live = cache_usage(journal->cache);
    uint64_t free_bytes = directory_free_bytes(journal->directory);
    uint64_t most = live.bytes + live.bytes / 2 + MIN(SLACK, FILE_OVERHEAD + free_bytes / 2);
    bool is_wanted = journal->older_bytes + journal->tail.end > most ||
                     journal->unsafe_generation || (journal->lacks_expiries && !journal->is_full);
    if (is_wanted && clock_now_ms() >= journal->retry_at) {
        journal->is_compacting = true;
        journal->live_bytes = live.bytes;
        journal->appended = journal->freed_bytes = 0;
        journal->allowance = MIN(allowance_for(journal, live), free_bytes / 4);
        monitor_wake(journal->compactor);
    }
    return is_wanted;
}

static bool is_over_allowance(const struct journal *journal)
{
    return journal->appended > journal->allowance + journal->freed_bytes;
}

void compaction_note_append(struct journal *journal, size_t size)
{
    journal->appended += size;
    if (journal->is_compacting && is_over_allowance(journal))
        journal->holds_writers = true;
}

void compaction_hold_writer(void *context, uint64_t detail)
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

// A snapshot that cannot fit must not take the space that writes still have. One that just fits
// gets the log's reserve too: it is the only way out when the journal itself has filled the disk.
static bool claim_space(struct journal *journal)
{
    uint64_t free_bytes = directory_free_bytes(journal->directory);
    if (free_bytes > 2 * cache_usage(journal->cache).bytes + SLACK)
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
    journal->compaction_began_at = clock_now_ms();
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
    uint64_t now = clock_now_ms();
    journal->retry_at = now + MAX(RETRY_MS, 4 * (now - journal->compaction_began_at));
}

static void let_writers_go(struct journal *journal)
{
    journal->holds_writers = false;
    pthread_cond_broadcast(&journal->compacted);
}

// Returns with `lock` held.
static void wind_up(struct journal *journal)
{
    if (journal->stage != COMPACTION_NONE)
        snapshot_close(&journal->snapshot);
    disposal_close(&journal->disposal);
    journal->stage = COMPACTION_NONE;
    pthread_mutex_lock(&journal->lock);
    journal->is_compacting = journal->is_cramped = false;
    let_writers_go(journal);
}

static void finish(struct journal *journal, bool succeeded, int error)
{
    wind_up(journal);
    if (succeeded)
        note_success(journal);
    else
        note_failure(journal, error);
    if (compaction_consider(journal))
        commit_schedule_sync(journal);
    pthread_mutex_unlock(&journal->lock);
}

void compaction_abandon(struct journal *journal)
{
    wind_up(journal);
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
    pthread_mutex_lock(&journal->lock);
    journal->freed_bytes += freed;
    if (!is_over_allowance(journal))
        let_writers_go(journal);
    pthread_mutex_unlock(&journal->lock);
    return true;
}

// It means to end when writers have used three quarters of their allowance.
static bool must_hurry(struct journal *journal)
{
    pthread_mutex_lock(&journal->lock);
    uint64_t done = journal->snapshot.size + journal->freed_bytes / FREED_PER_WRITTEN;
    uint64_t whole = journal->live_bytes + journal->older_bytes / FREED_PER_WRITTEN;
    bool is_behind = 0.75 * (double)journal->allowance * (double)done <
                     (double)journal->appended * (double)whole;
    bool writes_wait = journal->holds_writers || journal->unsafe_generation || journal->is_full ||
                       journal->is_cramped;
    pthread_mutex_unlock(&journal->lock);
    return is_behind || writes_wait;
}

static bool compact(void *context, struct monitor_pass *pass)
{
    (void)pass;
    static bool (*const stages[])(struct journal *) = {start_if_wanted, write_some, free_some};
    struct journal *journal = context;
    journal->next_step_at = clock_now_ms() + STEP_EVERY_MS;
    journal->is_hurried = stages[journal->stage](journal) && must_hurry(journal);
    return journal->is_hurried;
}

static uint64_t next_step(void *context)
{
    const struct journal *journal = context;
    return journal->stage == COMPACTION_NONE ? CLOCK_NEVER : journal->next_step_at;
}

const struct monitor_type compactor_type = {"compaction", compact, next_step, NULL};
