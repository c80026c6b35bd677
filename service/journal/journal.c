// A journal's start and stop.
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "service/base/clock.h"
#include "service/base/log.h"
#include "service/journal/directory.h"
#include "service/journal/guard.h"
#include "service/journal/load.h"
#include "service/journal/state.h"

#define EVICTIONS_PER_LOOK 1024

static void refuse_directory(const char *path)
{
    log_write(LOG_ERROR, "cannot use --data-dir %s: %s", path,
              errno == EWOULDBLOCK ? "another process is using it" : strerror(errno));
}

struct journal *journal_open(struct cache *cache, const struct journal_options *options)
{
    guard_install();
    struct journal *journal = malloc(sizeof *journal);
    if (!journal) {
        refuse_directory(options->path);
        return NULL;
    }
    int directory = directory_open(options->path);
    *journal = (struct journal){
        .options = *options,
        .cache = cache,
        .directory = directory,
        .syncing = PTHREAD_MUTEX_INITIALIZER,
        .snapshot = {.cache = cache, .directory = directory},
        .disposal = {.directory = directory, .fd = -1},
        .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
        .tail = {.fd = -1},
        .reserve = RESERVE_MIN,
        .sync_due = CLOCK_NEVER,
        .compacted = PTHREAD_COND_INITIALIZER,
    };
    journal->syncer = directory < 0 ? NULL : monitor_create(&syncer_type, journal);
    journal->compactor = journal->syncer ? monitor_create(&compactor_type, journal) : NULL;
    if (journal->compactor)
        return journal;
    refuse_directory(options->path);
    journal_close(journal);
    return NULL;
}

// Files before a snapshot may go only once its name is on the disk, which a crash may have kept
// from happening.
static bool take_over_files(struct journal *journal, const struct loaded *loaded)
{
    int directory = journal->directory;
    if (loaded->is_torn)
        log_write(LOG_WARN, "dropping the torn tail of %s/%s, from byte %" PRIu64,
                  journal->options.path, file_name((struct file_id){FILE_LOG, loaded->last}).text,
                  loaded->end);
    struct tail tail = {.fd = -1};
    if (fsync(directory) != 0 || !directory_keep(directory, loaded->first, loaded->last) ||
        !(loaded->last ? tail_resume(&tail, directory, loaded->last, loaded->end, loaded->is_torn)
                       : tail_create(&tail, directory, 1))) {
        refuse_directory(journal->options.path);
        tail_close(&tail);
        return false;
    }
    pthread_mutex_lock(&journal->lock);
    journal->tail = tail;
    journal->older_bytes = loaded->older_bytes;
    journal->newest_stamp = loaded->newest_stamp;
    journal->unsynced_bytes = tail.end; // after a crash, any of it may be
    commit_schedule_sync(journal);
    commit_make_room(journal, 0);
    pthread_mutex_unlock(&journal->lock);
    return true;
}

// A replay may end somewhat over the limits. These evictions are recorded like any other.
static void evict_to_limits(const struct journal *journal)
{
    const struct cache_options *limits = &journal->options.limits;
    for (size_t evicted = 1;; evicted++) {
        struct cache_usage usage = cache_usage(journal->cache);
        bool fits =
            usage.bytes <= limits->max_memory && usage.size <= (limits->max_entries ?: SIZE_MAX);
        if (fits || cache_evict(journal->cache) != CACHE_OK ||
            (evicted % EVICTIONS_PER_LOOK == 0 && journal->options.is_cancelled()))
            return;
    }
}

// What a replay dropped has no record, and would be back at a start with more memory, even if a
// client had deleted it since. So the files are replaced before any client comes.
static void forget_dropped(struct journal *journal)
{
    log_write(LOG_WARN, "the journal holds more than --max-memory allows, so entries were evicted");
    pthread_mutex_lock(&journal->lock);
    journal->unsafe_generation = journal->tail.generation;
    pace_consider_compaction(journal);
    pthread_mutex_unlock(&journal->lock);
    struct monitor_pass pass = {0};
    while (!journal->options.is_cancelled() && monitor_process(journal->compactor, &pass))
        continue;
}

enum load_status journal_load(struct journal *journal)
{
    uint64_t began_at = clock_now_ms();
    struct loaded loaded;
    enum load_status status =
        load_directory(journal->cache, journal->directory, &journal->options, &loaded);
    if (status != LOAD_DONE)
        return status;
    if (!take_over_files(journal, &loaded))
        return LOAD_FAILED;
    cache_set_committer(journal->cache, commit_change, journal);
    cache_on(journal->cache, CACHE_COMMITTED, pace_hold_writer, journal);
    evict_to_limits(journal);
    if (loaded.has_dropped)
        forget_dropped(journal);
    if (journal->options.is_cancelled())
        return LOAD_CANCELLED;
    monitor_start(journal->syncer);
    monitor_start(journal->compactor);
    log_write(LOG_INFO, "loaded %zu entries from %s in %" PRIu64 " ms",
              cache_usage(journal->cache).size, journal->options.path, clock_now_ms() - began_at);
    return LOAD_DONE;
}

// The compaction ends first, or its snapshot could lack an expiry that nobody has heard of.
void journal_begin_stop(struct journal *journal)
{
    monitor_stop(journal->compactor);
    compaction_abandon(journal);
    cache_set_phase(journal->cache, CACHE_STOPPING);
}

void journal_close(struct journal *journal)
{
    if (journal->compactor) {
        monitor_stop(journal->syncer);
        journal_begin_stop(journal);
    }
    struct tail *tail = &journal->tail;
    if (tail->fd >= 0 && !journal->unsafe_generation) {
        if (!journal->is_full) // or the next start could not get the reserve back
            tail_trim(tail, 0);
        commit_sync(journal, tail);
    }
    cache_set_committer(journal->cache, NULL, NULL);
    monitor_destroy(journal->compactor);
    monitor_destroy(journal->syncer);
    tail_close(tail);
    if (journal->directory >= 0)
        close(journal->directory);
    free(journal);
}

struct journal_usage journal_usage(struct journal *journal)
{
    pthread_mutex_lock(&journal->lock);
    struct journal_usage usage = {
        .bytes = journal->older_bytes + journal->tail.allocated,
        .last_sync_at = journal->last_sync_at,
        .compactions = journal->compactions,
        .is_compacting = journal->is_compacting,
        .errors = journal->errors,
        .is_writable = journal->tail.fd >= 0 && !journal->is_full && !journal->unsafe_generation,
    };
    pthread_mutex_unlock(&journal->lock);
    return usage;
}
