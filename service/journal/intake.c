// Deciding whether a record can be taken, and adding it to the backlog. This runs under the cache's
// locks, so it only ever copies a few bytes.
#include <stdatomic.h>

#include "service/base/clock.h"
#include "service/journal/state.h"

// Beyond this, writers wait for the disk.
#define BACKLOG_MAX (2 * MIB)
// What cannot wait may take more, and beyond that goes unrecorded.
#define BACKLOG_OPTIONAL_MAX (8 * MIB)
// A compaction leaves most of the backlog to clients. From this size on it is written unasked.
#define BACKLOG_LUMP (256 * KIB)
// How long a write on a disk that has just filled waits for a compaction.
#define FULL_PATIENCE_MS 2000
// A write that only reaches the page cache takes far less.
#define PROMPT_MS 3
// Replaying a sweep walks the whole cache, so unless the files are small it is compacted away.
#define SWEEP_COMPACTS_FROM MIB

static bool backlog_is_full(const struct backlog *backlog, enum record_need need)
{
    switch (need) {
    case NEED_OPTIONAL:
        return backlog->records.length >= BACKLOG_OPTIONAL_MAX;
    case NEED_COPY:
        return backlog->size >= BACKLOG_LUMP;
    case NEED_GROWTH:
        return backlog->size >= BACKLOG_MAX;
    case NEED_REMOVAL:
    case NEED_PURGE:
        break;
    }
    return backlog->records.length >= BACKLOG_MAX;
}

static enum cache_status lacking_room(struct journal *journal, enum record_need need, size_t size)
{
    bool is_too_large = need == NEED_GROWTH && journal->too_large && size >= journal->too_large;
    if (journal->state != JOURNAL_FULL && !is_too_large) {
        journal->wanted_room = MAX(journal->wanted_room, size);
        background_wake(journal->writer);
        return CACHE_BEHIND;
    }
    if (need == NEED_REMOVAL || need == NEED_PURGE) {
        journal->removals_wait = true;
        compaction_consider(journal);
    }
    bool is_patient =
        need != NEED_GROWTH || clock_now_ms() < journal->full_since + FULL_PATIENCE_MS;
    return is_patient && compaction_may_free_room(journal) ? CACHE_BEHIND : CACHE_NOT_RECORDED;
}

static enum cache_status admit(struct journal *journal, enum record_need need, size_t size,
                               struct waiter *waiter)
{
    enum journal_state state = journal->state;
    if (state == JOURNAL_BROKEN || (state == JOURNAL_REWRITING && need != NEED_COPY))
        return CACHE_NOT_RECORDED;
    if (need == NEED_GROWTH && size > RECORD_SIZE_MAX)
        size *= 2; // a compaction must be able to copy it
    enum cache_status status = CACHE_OK;
    if (journal->room < size + space_floor(journal, need) ||
        (state == JOURNAL_FULL && need == NEED_GROWTH))
        status = lacking_room(journal, need, size);
    else if (backlog_is_full(&journal->backlog, need) ||
             (need == NEED_GROWTH && compaction_holds_writers(journal)))
        status = CACHE_BEHIND;
    if (status == CACHE_BEHIND)
        waitlist_add(&journal->awaiting_room, waiter);
    return status;
}

static bool append(struct journal *journal, const struct record *record)
{
    struct backlog *backlog = &journal->backlog;
    bool borrows = record_needs_parts(record);
    backlog->records.failure = backlog->borrowed.failure = BUFFER_OK;
    char *out = buffer_room(&backlog->records, RECORD_SIZE_MAX);
    if (!out || (borrows && !buffer_room(&backlog->borrowed, sizeof(struct borrowed))))
        return false;
    backlog->records.length += record_encode(out, record, journal->lead_ms);
    if (borrows) {
        const struct item *item = record->item;
        struct borrowed borrowed = {backlog->records.length, item->value, item->reference};
        cache_retain(journal->cache, item->reference);
        buffer_append(&backlog->borrowed, (struct text){(char *)&borrowed, sizeof borrowed});
    }
    return true;
}

static void account(struct journal *journal, const struct record *record, size_t size,
                    size_t outdated)
{
    journal->backlog.size += size;
    journal->room -= size;
    atomic_store_explicit(&journal->accepted, journal->accepted + size, memory_order_release);
    journal->outdated_bytes += outdated;
    journal->largest.record = MAX(journal->largest.record, size);
    journal->largest_since_compaction.record = MAX(journal->largest_since_compaction.record, size);
    if (record->kind == RECORD_PURGE)
        journal->must_compact |=
            journal->state == JOURNAL_FULL || journal_used_bytes(journal) > SWEEP_COMPACTS_FROM;
    if (!journal->needs_writer)
        journal->needs_writer = true;
}

static enum cache_status record_change(void *context, const struct record *record,
                                       struct waiter *waiter)
{
    struct journal *journal = context;
    size_t size = record_size(record);
    bool lasts = record->kind == RECORD_STORE || record->kind == RECORD_JOB;
    size_t outdated =
        (record->outdated ? record_size_of_item(record->outdated) : 0) + (lasts ? 0 : size);
    pthread_mutex_lock(&journal->lock);
    enum cache_status status = admit(journal, record->need, size, waiter);
    if (status == CACHE_OK && !append(journal, record))
        status = CACHE_NO_MEMORY;
    if (status == CACHE_OK) {
        account(journal, record, size, outdated);
    } else if (record->need == NEED_OPTIONAL) {
        journal->lacks_records = true;
        journal->outdated_bytes += outdated;
    }
    if (record->need == NEED_COPY) {
        journal->copies_wait = status != CACHE_OK;
        journal->copies_lack_room = journal->copies_wait && journal->state == JOURNAL_FULL &&
                                    !backlog_is_full(&journal->backlog, NEED_COPY);
        journal->copied_bytes += status == CACHE_OK ? size : 0;
    }
    bool wakes = journal->backlog.size >= BACKLOG_LUMP;
    pthread_mutex_unlock(&journal->lock);
    if (wakes)
        background_wake(journal->writer);
    return status;
}

static enum cache_status would_store(void *context, const struct item *item, struct waiter *waiter)
{
    struct journal *journal = context;
    size_t size = record_size_of_item(item);
    pthread_mutex_lock(&journal->lock);
    enum cache_status status = admit(journal, NEED_GROWTH, size, waiter);
    pthread_mutex_unlock(&journal->lock);
    return status;
}

// Waking the writer for each record would have it write them one by one.
static void flush(void *context)
{
    struct journal *journal = context;
    if (journal->needs_writer)
        background_wake(journal->writer);
}

struct recorder intake_recorder(struct journal *journal)
{
    return (struct recorder){journal, record_change, would_store, flush};
}

void backlog_clear(struct journal *journal, struct backlog *backlog)
{
    const struct borrowed *borrowed = (const struct borrowed *)backlog->borrowed.data;
    for (size_t i = 0; i < backlog->borrowed.length / sizeof *borrowed; i++)
        cache_release(journal->cache, borrowed[i].reference);
    backlog->size = backlog->records.length = backlog->borrowed.length = 0;
    if (backlog->records.capacity > BACKLOG_LUMP) {
        buffer_free(&backlog->records);
        buffer_free(&backlog->borrowed);
    }
}

uint64_t journal_mark(const struct journal *journal)
{
    return journal->accepted;
}

static enum cache_status look(const struct journal *journal, uint64_t mark)
{
    if (journal->safe >= mark)
        return CACHE_OK;
    enum journal_state state = journal->state;
    return state == JOURNAL_BROKEN || state == JOURNAL_REWRITING ? CACHE_NOT_DURABLE : CACHE_BEHIND;
}

enum cache_status journal_await(struct journal *journal, uint64_t mark, struct waiter *waiter)
{
    enum cache_status status = look(journal, mark);
    if (status != CACHE_BEHIND)
        return status;
    waitlist_add(&journal->awaiting_write, waiter);
    return look(journal, mark);
}

uint64_t journal_late_at(const struct journal *journal)
{
    uint64_t since = journal->writing_since;
    return (since ?: clock_now_ms()) + PROMPT_MS;
}
