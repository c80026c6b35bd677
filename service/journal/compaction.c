// A compaction goes through the segments that exist when it begins, oldest first. Each entry or job
// that one of them stored, and that is still there, is recorded again. Then the segment can go.
//
// With L bytes in the cache, it begins when the records take 2 L + 16 MiB. The directory is to stay
// within 3 L + 64 MiB, so writers wait if they would take it past that. Disk traffic at full speed
// delays requests, so it goes slowly unless that bound is near or the disk is full.
#include <errno.h>
#include <sched.h>

#include "service/base/clock.h"
#include "service/journal/state.h"

#define SLACK (16 * MIB)
// The 64 MiB, less what is set aside for the next segments.
#define HEADROOM (40 * MIB)
#define WORTH_FREEING (256 * KIB)
// Read or copied in each millisecond, when it is calm.
#define STEP_BYTES (128 * KIB)
#define RETRY_MS 500

static uint64_t bound_of(const struct journal *journal)
{
    uint64_t bound = 3 * (uint64_t)cache_usage(journal->cache).bytes + HEADROOM;
    return bound - MIN(space_floor(journal, NEED_GROWTH), bound - SLACK);
}

// On a disk that is nearly full it begins sooner, but not to gain a sliver of a large cache.
static bool is_wanted(const struct journal *journal)
{
    uint64_t live = cache_usage(journal->cache).bytes, outdated = journal->outdated_bytes;
    if (journal->must_compact || (journal->lacks_records && journal->state == JOURNAL_WRITABLE) ||
        (journal->removals_wait && outdated))
        return true;
    return journal_used_bytes(journal) > 2 * live + SLACK ||
           outdated > journal->free_bytes / 2 + MAX(WORTH_FREEING, live / 64);
}

void compaction_consider(struct journal *journal)
{
    enum journal_state state = journal->state;
    if (journal->stage != COMPACTION_NONE || (state != JOURNAL_WRITABLE && state != JOURNAL_FULL) ||
        !is_wanted(journal))
        return;
    journal->stage = COMPACTION_COPYING;
    journal->last_to_copy = journal->tail.header.number;
    journal->is_mending = journal->must_compact || journal->lacks_records;
    journal->must_compact = journal->lacks_records = journal->removals_wait = false;
    journal->copies_lack_room = false;
    journal->outdated_bytes = 0;
    journal->largest_since_compaction = (struct largest){0};
    journal->allowance = journal_used_bytes(journal);
    background_wake(journal->compactor);
}

// When the cache has just shrunk the files are over the bound already. Then writers may use half of
// what is freed.
bool compaction_holds_writers(const struct journal *journal)
{
    return compaction_is_under_way(journal) && journal_used_bytes(journal) > journal->allowance &&
           journal_used_bytes(journal) > bound_of(journal);
}

bool compaction_may_free_room(const struct journal *journal)
{
    bool will_trim = journal->next_trim.first || journal->written_trim.first > journal->first ||
                     journal->has_freed_space;
    return will_trim || (compaction_is_under_way(journal) && !journal->copies_lack_room);
}

static bool must_hurry(struct journal *journal)
{
    pthread_mutex_lock(&journal->lock);
    uint64_t start = 2 * (uint64_t)cache_usage(journal->cache).bytes + SLACK;
    bool hurries = journal->is_mending || journal->free_bytes < 2 * SLACK ||
                   journal_used_bytes(journal) > (start + bound_of(journal)) / 2;
    pthread_mutex_unlock(&journal->lock);
    return hurries;
}

// The cache still has all that the file held, so it can be written again.
static void give_up_on_file(struct journal *journal, int error)
{
    source_close(&journal->source);
    pthread_mutex_lock(&journal->lock);
    errno = error;
    journal_break(journal, "read");
    pthread_mutex_unlock(&journal->lock);
}

// False while the segment is still the tail.
static bool open_next(struct journal *journal)
{
    pthread_mutex_lock(&journal->lock);
    struct file_id id = journal->next_to_copy;
    bool is_tail = id.number >= journal->tail.header.number && id.kind == FILE_SEGMENT;
    if (is_tail && !journal->wants_new_tail)
        background_wake(journal->writer);
    journal->wants_new_tail |= is_tail;
    pthread_mutex_unlock(&journal->lock);
    if (is_tail)
        return false;
    if (source_open(&journal->source, journal->directory, id, UINT64_MAX, false))
        return true;
    give_up_on_file(journal, errno);
    return false;
}

// The files of version 1 make sense only together, so they go together.
static void finish_file(struct journal *journal)
{
    source_close(&journal->source);
    struct file_id *next = &journal->next_to_copy;
    *next = (struct file_id){FILE_SEGMENT, next->number + (next->kind == FILE_SEGMENT)};
    pthread_mutex_lock(&journal->lock);
    if (next->number >= journal->first_of_version_2)
        journal->next_trim = (struct trim){next->number, journal->accepted};
    if (next->number > journal->last_to_copy && journal->stage == COMPACTION_COPYING)
        journal->stage = COMPACTION_FREEING;
    pthread_mutex_unlock(&journal->lock);
    background_wake(journal->writer);
}

// Adds the bytes that it reads to `*work`. False when it has to wait for the writer.
static bool copy_batch(struct journal *journal, size_t *work)
{
    struct source *source = &journal->source;
    if (!source_read(source, journal->cache)) {
        give_up_on_file(journal, errno);
        return false;
    }
    for (size_t i = 0; i < source->count; i++) {
        const struct decoded *decoded = &source->records[i];
        const struct item *item = &decoded->item;
        enum record_kind kind = decoded->record.kind;
        *work += RECORD_SIZE_MIN + item->key.length +
                 (decoded->form == DECODED_PART ? 0 : item->value.length);
        if (decoded->form == DECODED_RECORD && (kind == RECORD_STORE || kind == RECORD_JOB) &&
            cache_record_again(journal->cache, item->key, item->stamp, item_has_queue(item),
                               NULL) != CACHE_OK) {
            source_rewind(source, i);
            return false;
        }
    }
    return true;
}

static uint64_t copy_some(struct journal *journal)
{
    struct source *source = &journal->source;
    if (!source->reader.file.data && !open_next(journal))
        return CLOCK_NEVER;
    uint64_t began_at = clock_now_ms(), copied_before = journal->copied_bytes;
    size_t work = 0;
    bool goes_on = true;
    while (goes_on && source->status == READ_OK &&
           work + (journal->copied_bytes - copied_before) < STEP_BYTES)
        goes_on = copy_batch(journal, &work);
    cache_flush_records(journal->cache);
    if (!goes_on)
        return began_at + RETRY_MS; // the writer wakes it sooner
    if (source->status == READ_FINISHED)
        finish_file(journal);
    else if (source->status != READ_OK)
        give_up_on_file(journal, EBADMSG);
    if (!must_hurry(journal))
        return journal->copy_again_at =
                   began_at + 1 + (journal->copied_bytes - copied_before) / (2 * STEP_BYTES);
    sched_yield(); // to a worker that shares this processor
    return 0;
}

uint64_t compaction_step(void *context)
{
    struct journal *journal = context;
    pthread_mutex_lock(&journal->lock);
    enum journal_state state = journal->state;
    bool is_copying = journal->stage == COMPACTION_COPYING;
    journal->copies_wait = false;
    pthread_mutex_unlock(&journal->lock);
    if (state == JOURNAL_BROKEN || state == JOURNAL_REWRITING)
        return rewrite_step(journal);
    journal->rewrite_began_at = 0;
    if (!is_copying)
        return CLOCK_NEVER;
    // The pause after a large value is long, and things may have become urgent meanwhile.
    uint64_t now = clock_now_ms();
    if (now < journal->copy_again_at && !must_hurry(journal))
        return now + 1;
    return copy_some(journal);
}
