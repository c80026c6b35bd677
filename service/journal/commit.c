// Recording changes and syncing them, and what becomes of writes when the disk fails.
#include <errno.h>

#include "service/base/clock.h"
#include "service/base/log.h"
#include "service/journal/state.h"

// Half of the second that a power cut may lose. The rest is for the disk.
#define SYNC_DELAY_MS 500
// A flood is synced sooner, to keep syncs short and dirty pages few.
#define UNSYNCED_MAX (8 * MIB)

void commit_schedule_sync(struct journal *journal)
{
    if (journal->sync_due == CLOCK_NEVER) {
        journal->sync_due = clock_now_ms() + SYNC_DELAY_MS;
        monitor_wake(journal->syncer);
    }
}

// Reports errno, once for each spell of trouble.
static void note_failure(struct journal *journal, const char *action)
{
    if (!journal->is_full && !journal->unsafe_generation)
        log_write(LOG_ERROR, "cannot %s the journal in %s: %s; writes are refused until it heals",
                  action, journal->options.path, strerror(errno));
    journal->errors++;
    commit_schedule_sync(journal);
}

bool commit_make_room(struct journal *journal, size_t size)
{
    struct tail *tail = &journal->tail;
    if (!journal->is_full && tail_room(tail) >= size + journal->reserve)
        return true;
    if (journal->is_cramped)
        return false;
    journal->reserve = MIN(RESERVE_MIN + cache_usage(journal->cache).bytes / 4, RESERVE_MAX);
    // Recovering takes more than it took to fail, or a disk at the line would flap between the two.
    uint64_t step = journal->is_full ? 2 * GROWTH_STEP : GROWTH_STEP;
    bool has_room = tail_allocate(tail, size + journal->reserve + step);
    if (!has_room)
        note_failure(journal, "extend");
    else if (journal->is_full)
        log_write(LOG_INFO, "the journal has room again");
    journal->is_full = !has_room;
    pace_consider_compaction(journal);
    return has_room;
}

bool commit_append(struct journal *journal, const struct encoded *record)
{
    enum append_status status = tail_append(&journal->tail, record);
    if (status != APPEND_OK) {
        note_failure(journal, "write");
        if (status == APPEND_TORN)
            journal->unsafe_generation = journal->tail.generation;
        else
            journal->is_full = true;
        return false;
    }
    commit_schedule_sync(journal);
    journal->unsynced_bytes += record->size;
    if (journal->unsynced_bytes > UNSYNCED_MAX && journal->sync_due) {
        journal->sync_due = 0;
        monitor_wake(journal->syncer);
    }
    pace_note_append(journal, record->size);
    return true;
}

// A delete may use the reserve, all but the room for the record that closes the log.
static bool find_room(struct journal *journal, size_t size, bool is_delete)
{
    if (is_delete && journal->is_full && tail_room(&journal->tail) >= size + RECORD_SIZE_MIN)
        return true;
    return commit_make_room(journal, size) ||
           (is_delete && tail_allocate(&journal->tail, size + RECORD_SIZE_MIN));
}

bool commit_change(void *context, const struct cache_record *change)
{
    struct journal *journal = context;
    bool is_removal = change->kind == CACHE_RECORD_REMOVE;
    struct record record = record_of(change);
    struct encoded encoded;
    record_encode(&record, &encoded);

    pthread_mutex_lock(&journal->lock);
    bool is_expiry = is_removal && change->cause == CACHE_EXPIRED;
    // A mass expiry must not ask a full disk for room once for each entry.
    bool is_recorded =
        !journal->unsafe_generation && !(is_expiry && journal->is_full) &&
        find_room(journal, encoded.size, is_removal && change->cause == CACHE_DELETED) &&
        commit_append(journal, &encoded);
    if (is_recorded)
        journal->newest_stamp = MAX(journal->newest_stamp, record.stamp);
    else if (is_expiry)
        journal->lacks_expiries = true;
    pthread_mutex_unlock(&journal->lock);
    return is_recorded;
}

// After a failed sync the kernel may have dropped the pages, and a second sync would succeed
// without them. So the log is never trusted again.
bool commit_sync(struct journal *journal, const struct tail *tail)
{
    bool is_synced = tail_sync(tail);
    pthread_mutex_lock(&journal->lock);
    if (is_synced) {
        journal->last_sync_at = clock_wall_us() / 1000;
    } else {
        note_failure(journal, "sync");
        journal->unsafe_generation = journal->tail.generation;
    }
    pthread_mutex_unlock(&journal->lock);
    return is_synced;
}

// It keeps coming back while anything is wrong, so that the journal heals with no write to prompt
// it.
static bool sync_and_heal(void *context, struct monitor_pass *pass)
{
    (void)pass;
    struct journal *journal = context;
    pthread_mutex_lock(&journal->syncing);
    pthread_mutex_lock(&journal->lock);
    struct tail tail = journal->tail;
    bool is_due = journal->sync_due <= clock_now_ms();
    bool needs_sync = is_due && journal->unsynced_bytes && !journal->unsafe_generation;
    if (is_due) {
        journal->sync_due = CLOCK_NEVER;
        journal->unsynced_bytes = 0;
        bool has_room = !journal->unsafe_generation && commit_make_room(journal, 0);
        if (pace_consider_compaction(journal) || !has_room)
            commit_schedule_sync(journal);
    }
    pthread_mutex_unlock(&journal->lock);
    if (needs_sync)
        commit_sync(journal, &tail);
    pthread_mutex_unlock(&journal->syncing);
    return false;
}

static uint64_t next_sync(void *context)
{
    struct journal *journal = context;
    pthread_mutex_lock(&journal->lock);
    uint64_t due = journal->sync_due;
    pthread_mutex_unlock(&journal->lock);
    return due;
}

const struct monitor_type syncer_type = {"journal sync", sync_and_heal, next_sync, NULL};
