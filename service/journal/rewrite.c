// Mending a broken journal, by recording the whole cache in new segments.
//
// Those do not follow on from the old ones, and claim no sync until the last has been written. So
// until then a start reads the old files as far as they are whole, and drops the new.
#include <errno.h>
#include <unistd.h>

#include "service/base/clock.h"
#include "service/journal/state.h"

#define RETRY_MS 1000

// Closes every file, and removes what an earlier try has left. The other threads are stopped.
static void start_afresh(struct journal *journal)
{
    source_close(&journal->source);
    pthread_mutex_lock(&journal->lock);
    struct backlog dropped = journal->backlog;
    journal->backlog = journal->batch;
    journal->batch = dropped;
    uint64_t last = journal->tail.header.number;
    uint64_t first = journal->first_rewritten = journal->first_rewritten ?: last + 1;
    uint64_t closed_bytes = journal->closed_bytes + journal->tail.size;
    pthread_mutex_unlock(&journal->lock);

    backlog_clear(journal, &journal->batch);
    journal_close_segments(journal);
    uint64_t freed = 0;
    for (uint64_t number = last; number >= first; number--) // the last may name the first
        directory_remove(journal->directory, (struct file_id){FILE_SEGMENT, number}, &freed);

    pthread_mutex_lock(&journal->lock);
    journal->closed_bytes = closed_bytes - MIN(freed, closed_bytes);
    journal->tail = (struct segment){.fd = -1, .header.number = first - 1};
    journal->written = journal->synced = journal->accepted;
    journal->next_trim = journal->written_trim = (struct trim){0};
    journal->room = journal->outdated_bytes = 0;
    journal->must_compact = journal->lacks_records = false;
    journal->wants_new_tail = journal->has_freed_space = true;
    journal->stage = COMPACTION_COPYING;
    journal->last_to_copy = first - 1;
    journal->state = JOURNAL_REWRITING;
    pthread_mutex_unlock(&journal->lock);
    journal->next_to_copy = (struct file_id){FILE_SEGMENT, first};
    journal->rewrite_cursor = CACHE_WALK_START;
}

// Failures take at most a fifth of the time, however long each of them is.
static uint64_t begin_when_due(struct journal *journal)
{
    uint64_t now = clock_now_ms();
    if (journal->rewrite_began_at) {
        journal->copy_again_at = now + MAX(RETRY_MS, 4 * (now - journal->rewrite_began_at));
        journal->rewrite_began_at = 0;
    }
    if (now < journal->copy_again_at)
        return journal->copy_again_at;
    journal->rewrite_began_at = now;
    background_stop(journal->writer);
    background_stop(journal->syncer);
    start_afresh(journal);
    background_start(journal->syncer);
    background_start(journal->writer);
    return 0;
}

uint64_t rewrite_step(struct journal *journal)
{
    if (journal->state == JOURNAL_BROKEN)
        return begin_when_due(journal);
    if (journal->rewrite_cursor == CACHE_WALK_END)
        return CLOCK_NEVER;
    if (cache_record_all(journal->cache, &journal->rewrite_cursor, NULL) != CACHE_OK)
        return clock_now_ms() + RETRY_MS; // the writer wakes it sooner
    if (journal->rewrite_cursor == CACHE_WALK_END) {
        pthread_mutex_lock(&journal->lock);
        journal->next_trim = (struct trim){journal->next_to_copy.number, journal->accepted};
        journal->stage = COMPACTION_FREEING;
        pthread_mutex_unlock(&journal->lock);
        background_wake(journal->writer);
    }
    return 0;
}
