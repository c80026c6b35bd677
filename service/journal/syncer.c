// The thread that puts what has been written on the disk, says so in the headers, and removes the
// segments whose live records have been written again.
#include <errno.h>
#include <unistd.h>

#include "service/base/clock.h"
#include "service/base/log.h"
#include "service/journal/state.h"

// What one sync covers, as it stood when that began.
struct round {
    struct segment segments[UNSYNCED_SEGMENTS_MAX + 1]; // the last is the tail
    size_t count;
    uint64_t mark, first, new_first;
    int64_t date_offset_ms;
    bool has_new_names, has_new_date;
    bool may_claim; // a rewrite must not count until it is whole
};

int64_t syncer_date_offset_ms(const struct journal *journal)
{
    return journal->lead_ms - clock_wall_lead_ms();
}

bool segment_write_header(const struct segment *segment)
{
    char bytes[HEADER_SIZE];
    header_encode(bytes, &segment->header);
    errno = ENOSPC; // for a short write
    return pwrite(segment->fd, bytes, sizeof bytes, 0) == sizeof bytes;
}

// False when there is nothing to do.
static bool begin_round(struct journal *journal, struct round *round)
{
    round->date_offset_ms = syncer_date_offset_ms(journal);
    pthread_mutex_lock(&journal->lock);
    memcpy(round->segments, journal->unsynced, sizeof journal->unsynced);
    round->count = journal->unsynced_count;
    round->segments[round->count++] = journal->tail;
    round->mark = journal->written;
    round->first = journal->first;
    round->new_first = MAX(journal->first, journal->written_trim.first);
    round->has_new_names = journal->has_new_names;
    round->has_new_date = round->date_offset_ms != journal->synced_date_offset_ms;
    round->may_claim = round->new_first >= journal->first_rewritten;
    journal->has_new_names = false;
    journal->sync_due = CLOCK_NEVER;
    bool has_work = journal->state != JOURNAL_BROKEN && journal->tail.fd >= 0;
    pthread_mutex_unlock(&journal->lock);
    return has_work;
}

static bool claim_synced(struct segment *segment, uint64_t first, int64_t date_offset_ms)
{
    segment->header.synced = segment->end;
    segment->header.first = first;
    segment->header.date_offset_ms = date_offset_ms;
    return segment_write_header(segment);
}

// A header follows its data to the disk with the next sync, so it never claims too much. One that
// frees segments or moves deadlines cannot wait for that. Only the tail's frees any, since a backup
// may end at an earlier segment, and so lack the copies.
static bool sync_files(const struct journal *journal, struct round *round)
{
    for (size_t i = 0; i < round->count; i++)
        if (fdatasync(round->segments[i].fd) != 0)
            return false;
    if (round->has_new_names && fsync(journal->directory) != 0)
        return false;
    if (!round->may_claim)
        return true;
    struct segment *tail = &round->segments[round->count - 1];
    bool is_urgent = round->new_first != round->first || round->has_new_date;
    if (!claim_synced(tail, round->new_first, round->date_offset_ms) ||
        (is_urgent && fdatasync(tail->fd) != 0))
        return false;
    for (struct segment *closed = round->segments; closed < tail; closed++)
        if (!claim_synced(closed, round->first, round->date_offset_ms))
            return false;
    return true;
}

// One that cannot be removed is not needed all the same, and the next start tries again.
static uint64_t remove_segments(const struct journal *journal, uint64_t from, uint64_t to)
{
    uint64_t freed = 0;
    for (uint64_t number = from; number < to; number++)
        if ((number < journal->first_of_version_2 &&
             !directory_remove(journal->directory, (struct file_id){FILE_SNAPSHOT, number},
                               &freed)) ||
            !directory_remove(journal->directory, (struct file_id){FILE_SEGMENT, number}, &freed))
            log_write(LOG_WARN, "cannot remove an old segment from %s: %s", journal->options.path,
                      strerror(errno));
    return freed;
}

// The caller holds `lock`.
static void note_trim(struct journal *journal, uint64_t first, uint64_t freed)
{
    journal->first = first;
    journal->closed_bytes -= MIN(journal->closed_bytes, freed);
    journal->file_bytes -= MIN(journal->file_bytes, freed);
    journal->allowance -= MIN(journal->allowance, freed / 2);
    journal->has_freed_space = true;
    if (journal->first_rewritten && journal->state == JOURNAL_REWRITING) {
        log_write(LOG_INFO, "the journal has been rewritten, and takes writes");
        journal->safe = journal->written;
        journal->state = JOURNAL_WRITABLE;
    }
    journal->first_rewritten = 0;
    if (journal->stage == COMPACTION_FREEING && first > journal->last_to_copy) {
        journal->stage = COMPACTION_NONE;
        journal->compactions++;
        journal->largest = journal->largest_since_compaction;
    }
    background_wake(journal->writer);
}

static void end_round(struct journal *journal, const struct round *round)
{
    size_t closed = round->count - 1;
    for (size_t i = 0; i < closed; i++)
        close(round->segments[i].fd);
    uint64_t freed = remove_segments(journal, round->first, round->new_first);
    pthread_mutex_lock(&journal->lock);
    journal->unsynced_count -= closed;
    memmove(journal->unsynced, journal->unsynced + closed,
            journal->unsynced_count * sizeof *journal->unsynced);
    journal->synced = round->mark;
    journal->synced_date_offset_ms = round->date_offset_ms;
    journal->last_sync_at = clock_wall_us() / 1000;
    if (round->new_first != round->first)
        note_trim(journal, round->new_first, freed);
    pthread_mutex_unlock(&journal->lock);
}

// After a failed sync the kernel may have dropped the pages, and a second sync would succeed
// without them. So the files are never trusted again.
void syncer_sync(struct journal *journal)
{
    struct round round;
    pthread_mutex_lock(&journal->syncing);
    bool has_work = begin_round(journal, &round);
    if (has_work && sync_files(journal, &round)) {
        end_round(journal, &round);
    } else if (has_work) {
        pthread_mutex_lock(&journal->lock);
        journal_break(journal, "sync");
        pthread_mutex_unlock(&journal->lock);
    }
    pthread_mutex_unlock(&journal->syncing);
}

uint64_t syncer_step(void *context)
{
    struct journal *journal = context;
    int64_t date_offset_ms = syncer_date_offset_ms(journal);
    pthread_mutex_lock(&journal->lock);
    uint64_t due = journal->sync_due;
    bool has_new_date = date_offset_ms != journal->synced_date_offset_ms;
    pthread_mutex_unlock(&journal->lock);
    if (due > clock_now_ms() && !has_new_date)
        return due;
    syncer_sync(journal);
    pthread_mutex_lock(&journal->lock);
    due = journal->sync_due;
    pthread_mutex_unlock(&journal->lock);
    return due;
}
