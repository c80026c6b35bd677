// A journal's start and stop.
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "service/base/clock.h"
#include "service/base/log.h"
#include "service/journal/guard.h"
#include "service/journal/load.h"
#include "service/journal/state.h"

// How long a stop waits for a compaction that is making up for missing records.
#define MENDING_PATIENCE_MS 1000
#define LOOK_EVERY_US 1000

const char *const journal_state_names[] = {"loading", "writable", "full", "broken", "rewriting"};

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
    *journal = (struct journal){
        .options = *options,
        .cache = cache,
        .directory = directory_open(options->path),
        .first_spare = 1,
        .syncing = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
        .tail = {.fd = -1},
        .sync_due = CLOCK_NEVER,
    };
    waitlist_init(&journal->awaiting_room);
    waitlist_init(&journal->awaiting_write);
    if (journal->directory >= 0 &&
        (journal->writer = background_create("journal write", writer_step, journal)) &&
        (journal->syncer = background_create("journal sync", syncer_step, journal)) &&
        (journal->compactor = background_create("compaction", compaction_step, journal)) &&
        background_watch_date(journal->syncer))
        return journal;
    refuse_directory(options->path);
    journal_close(journal);
    return NULL;
}

uint64_t journal_used_bytes(const struct journal *journal)
{
    return journal->closed_bytes + journal->tail.end + (journal->accepted - journal->written);
}

// Once for each spell of trouble.
void journal_break(struct journal *journal, const char *action)
{
    if (journal->state != JOURNAL_BROKEN && journal->state != JOURNAL_REWRITING)
        log_write(LOG_ERROR, "cannot %s the journal in %s: %s; writes are refused until it heals",
                  action, journal->options.path, strerror(errno));
    journal->errors++;
    journal->state = JOURNAL_BROKEN;
    if (compaction_is_under_way(journal))
        journal->stage = COMPACTION_NONE;
    background_wake(journal->compactor);
    waitlist_wake_all(&journal->awaiting_write);
    waitlist_wake_all(&journal->awaiting_room);
}

void journal_close_segments(struct journal *journal)
{
    for (size_t i = 0; i < journal->unsynced_count; i++)
        close(journal->unsynced[i].fd);
    if (journal->tail.fd >= 0)
        close(journal->tail.fd);
    pthread_mutex_lock(&journal->lock);
    journal->unsynced_count = 0;
    journal->tail.fd = -1;
    pthread_mutex_unlock(&journal->lock);
}

// A crash may have kept any of the last segments from being synced, and the next is about to say
// that they were. The last one also loses what follows its records.
static bool settle_segments(int directory, const struct loaded *loaded)
{
    uint64_t from = loaded->last - MIN(loaded->last - loaded->first.number, UNSYNCED_SEGMENTS_MAX);
    for (uint64_t number = from; number <= loaded->last; number++) {
        struct file_name name = file_name((struct file_id){FILE_SEGMENT, number});
        int fd = openat(directory, name.text, O_WRONLY | O_CLOEXEC);
        if (fd < 0)
            return false;
        bool succeeded =
            (number < loaded->last || ftruncate(fd, (off_t)loaded->end) == 0) && fdatasync(fd) == 0;
        close(fd);
        if (!succeeded)
            return false;
    }
    return true;
}

// As a service that keeps restarting leaves.
static bool has_many_small_segments(const struct loaded *loaded)
{
    return loaded->last > loaded->first.number + 100 + loaded->older_bytes / (64 * KIB);
}

// Each start writes to a new segment. Files before the first may go only once whatever says so is
// on the disk, which a crash may have kept from happening.
static bool take_over_files(struct journal *journal, struct loaded *loaded)
{
    int directory = journal->directory;
    if (loaded->is_torn)
        log_write(LOG_WARN, "dropping the torn tail of %s/%s, from byte %" PRIu64,
                  journal->options.path,
                  file_name((struct file_id){FILE_SEGMENT, loaded->last}).text, loaded->end);
    if (!loaded->end)
        loaded->last = 0;
    if (fsync(directory) != 0 || (loaded->last && !settle_segments(directory, loaded)) ||
        !directory_keep(directory, loaded->first.number, loaded->last) || fsync(directory) != 0) {
        refuse_directory(journal->options.path);
        return false;
    }
    journal->lead_ms = loaded->lead_ms;
    journal->next_to_copy = loaded->first;
    uint64_t free_bytes = directory_free_bytes(directory);
    pthread_mutex_lock(&journal->lock);
    // It stands for the last segment until the writer has started the next.
    journal->tail = (struct segment){-1, {.number = loaded->last}, loaded->end, loaded->end};
    journal->wants_new_tail = true;
    journal->first = loaded->first.number;
    journal->first_of_version_2 = loaded->last_version_1 + 1;
    journal->closed_bytes = loaded->older_bytes;
    journal->free_bytes = free_bytes;
    journal->outdated_bytes = loaded->outdated_bytes;
    journal->largest = (struct largest){loaded->largest_segment, loaded->largest_record};
    journal->must_compact = loaded->has_dropped || loaded->has_announced ||
                            loaded->last_version_1 || has_many_small_segments(loaded);
    journal->sync_due = 0;
    journal->state = JOURNAL_WRITABLE;
    pthread_mutex_unlock(&journal->lock);
    writer_step(journal);
    return true;
}

// A cache that is only a little over its memory is left whole until a write needs the room, since
// another release may have counted the same entries as smaller. These evictions are not recorded.
static bool evict_to_limits(const struct journal *journal, bool has_dropped)
{
    const struct cache_options *limits = &journal->options.limits;
    struct cache_goal goal = {limits->max_entries ?: SIZE_MAX, limits->max_memory};
    has_dropped |= cache_usage(journal->cache).bytes > cache_replay_limit(journal->cache);
    if (!has_dropped)
        goal.bytes = SIZE_MAX;
    while (cache_evict(journal->cache, goal) == CACHE_OK)
        has_dropped = true;
    return has_dropped;
}

// Returns whether it is done.
static bool await_mending(struct journal *journal, uint64_t until_ms, bool (*is_cancelled)(void))
{
    for (;;) {
        pthread_mutex_lock(&journal->lock);
        compaction_consider(journal);
        bool is_done = journal->stage == COMPACTION_NONE || !journal->is_mending;
        bool is_stuck = !compaction_may_free_room(journal) || journal->state > JOURNAL_FULL;
        pthread_mutex_unlock(&journal->lock);
        if (is_done || is_stuck || clock_now_ms() >= until_ms || (is_cancelled && is_cancelled()))
            return is_done;
        usleep(LOOK_EVERY_US);
    }
}

// What was dropped has no record, and would be back at a start with more memory, even if a client
// had deleted it since. So its records must go before any client writes.
static void forget_dropped(struct journal *journal)
{
    log_write(LOG_WARN, "the journal holds more than the limits allow, so entries were evicted");
    if (await_mending(journal, CLOCK_NEVER, journal->options.is_cancelled) ||
        journal->options.is_cancelled())
        return;
    pthread_mutex_lock(&journal->lock);
    errno = ENOSPC;
    journal_break(journal, "compact");
    pthread_mutex_unlock(&journal->lock);
}

enum load_status journal_load(struct journal *journal)
{
    uint64_t began_at = clock_now_ms();
    struct loaded loaded;
    enum load_status status =
        load_directory(journal->cache, journal->directory, &journal->options, &loaded);
    if (status != LOAD_DONE)
        return status;
    loaded.has_dropped = evict_to_limits(journal, loaded.has_dropped);
    if (!take_over_files(journal, &loaded))
        return LOAD_FAILED;
    struct recorder recorder = intake_recorder(journal);
    cache_set_recorder(journal->cache, &recorder);
    background_start(journal->writer);
    background_start(journal->syncer);
    background_start(journal->compactor);
    if (loaded.has_dropped)
        forget_dropped(journal);
    if (journal->options.is_cancelled())
        return LOAD_CANCELLED;
    log_write(LOG_INFO, "loaded %zu entries from %s in %" PRIu64 " ms",
              cache_usage(journal->cache).size, journal->options.path, clock_now_ms() - began_at);
    return LOAD_DONE;
}

// The compaction ends first, or it could drop the record of an expiry that nobody has heard of.
void journal_begin_stop(struct journal *journal)
{
    if (background_is_running(journal->compactor))
        await_mending(journal, clock_now_ms() + MENDING_PATIENCE_MS, NULL);
    background_stop(journal->compactor);
    pthread_mutex_lock(&journal->lock);
    journal->stage = COMPACTION_STOPPED;
    pthread_mutex_unlock(&journal->lock);
    waitlist_wake_all(&journal->awaiting_room);
    cache_set_phase(journal->cache, CACHE_STOPPING);
}

void journal_close(struct journal *journal)
{
    if (journal->state != JOURNAL_LOADING) {
        journal_begin_stop(journal);
        background_stop(journal->writer);
        background_stop(journal->syncer);
        writer_step(journal);
        // On a full disk the next start might not get the space back.
        if (journal->state == JOURNAL_WRITABLE) {
            writer_trim_tail(journal);
            space_free_spares(journal);
        }
        syncer_sync(journal);
        cache_set_recorder(journal->cache, NULL);
    }
    background_destroy(journal->compactor);
    background_destroy(journal->syncer);
    background_destroy(journal->writer);
    source_close(&journal->source);
    journal_close_segments(journal);
    struct buffer *buffers[] = {&journal->batch.records, &journal->batch.borrowed,
                                &journal->backlog.records, &journal->backlog.borrowed,
                                &journal->spare_sizes};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
    if (journal->directory >= 0)
        close(journal->directory);
    free(journal);
}

struct journal_usage journal_usage(struct journal *journal)
{
    pthread_mutex_lock(&journal->lock);
    struct journal_usage usage = {
        .state = journal->state,
        .bytes = journal->file_bytes,
        .last_sync_at = journal->last_sync_at,
        .compactions = journal->compactions,
        .errors = journal->errors,
        .is_compacting = compaction_is_under_way(journal),
    };
    pthread_mutex_unlock(&journal->lock);
    return usage;
}
