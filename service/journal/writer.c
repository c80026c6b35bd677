// The thread that appends the backlog to the tail, as many records at a time as have come.
#include <errno.h>
#include <sys/uio.h>
#include <unistd.h>

#include "service/base/clock.h"
#include "service/journal/state.h"

// Half of the second that a power cut may lose. The rest is for the disk.
#define SYNC_DELAY_MS 500
// A flood is synced sooner, to keep syncs short and dirty pages few.
#define UNSYNCED_MAX (8 * MIB)
#define PARTS_PER_CALL 64

// What is about to be written, in one call, at the end of the tail.
struct output {
    struct journal *journal;
    struct segment tail; // as it will be afterwards
    uint64_t start;
    size_t piece_count, frame_count;
    struct iovec pieces[4 * PARTS_PER_CALL + 1];
    struct part_frame frames[PARTS_PER_CALL];
};

static void add(struct output *output, const char *bytes, size_t length)
{
    struct iovec *last = output->piece_count ? &output->pieces[output->piece_count - 1] : NULL;
    if (last && (char *)last->iov_base + last->iov_len == bytes)
        last->iov_len += length;
    else
        output->pieces[output->piece_count++] = (struct iovec){(char *)bytes, length};
    output->tail.end += length;
}

static bool write_out(struct output *output)
{
    ssize_t length = (ssize_t)(output->tail.end - output->start);
    errno = EIO; // for a short write
    bool succeeded =
        length == 0 || pwritev(output->tail.fd, output->pieces, (int)output->piece_count,
                               (off_t)output->start) == length;
    output->start = output->tail.end;
    output->piece_count = output->frame_count = 0;
    return succeeded;
}

static bool has_room_for_unsynced(struct journal *journal)
{
    pthread_mutex_lock(&journal->lock);
    bool has_room = journal->unsynced_count < UNSYNCED_SEGMENTS_MAX;
    pthread_mutex_unlock(&journal->lock);
    return has_room;
}

// Closes the tail, whose records end at `tail->end`, and makes `tail` the next one.
static bool start_new_tail(struct journal *journal, struct segment *tail)
{
    if (!has_room_for_unsynced(journal))
        syncer_sync(journal);
    errno = EIO;
    if (!has_room_for_unsynced(journal))
        return false;
    struct file_header header = {
        .number = tail->header.number + 1,
        .synced = HEADER_SIZE,
        .previous_length = tail->end,
        .date_offset_ms = syncer_date_offset_ms(journal),
    };
    pthread_mutex_lock(&journal->lock);
    header.first = journal->first;
    pthread_mutex_unlock(&journal->lock);
    struct segment closed = *tail;
    if (!space_open_segment(journal, &header, tail)) {
        *tail = closed;
        return false;
    }
    pthread_mutex_lock(&journal->lock);
    if (closed.fd >= 0)
        journal->unsynced[journal->unsynced_count++] = closed;
    journal->closed_bytes += closed.size;
    journal->tail = *tail;
    journal->largest.segment = MAX(journal->largest.segment, tail->size);
    journal->largest_since_compaction.segment =
        MAX(journal->largest_since_compaction.segment, tail->size);
    journal->has_new_names = true;
    pthread_mutex_unlock(&journal->lock);
    return true;
}

// Afterwards the tail has room for `size` bytes.
static bool make_room(struct output *output, size_t size)
{
    if (output->tail.size - output->tail.end >= size)
        return true;
    if (!write_out(output) || !start_new_tail(output->journal, &output->tail))
        return false;
    output->start = output->tail.end;
    return true;
}

static bool add_value(struct output *output, struct text value)
{
    while (value.length) {
        if (!make_room(output, 2 * RECORD_SIZE_MIN) ||
            (output->frame_count == PARTS_PER_CALL && !write_out(output)))
            return false;
        struct part_frame *frame = &output->frames[output->frame_count++];
        size_t room = output->tail.size - output->tail.end - RECORD_SIZE_MIN;
        struct text piece = {value.data, MIN(value.length, room)};
        part_encode(frame, piece);
        add(output, frame->head, sizeof frame->head);
        add(output, piece.data, piece.length);
        add(output, frame->foot, frame->foot_length);
        value = text_skip(value, piece.length);
    }
    return true;
}

static bool write_batch(struct output *output, struct backlog *batch)
{
    const struct borrowed *borrowed = (const struct borrowed *)batch->borrowed.data;
    size_t borrowed_count = batch->borrowed.length / sizeof *borrowed;
    for (size_t offset = 0, next = 0; offset < batch->records.length;) {
        char *record = batch->records.data + offset;
        size_t size = record_seal(record);
        if (!make_room(output, size))
            return false;
        add(output, record, size);
        offset += size;
        if (next < borrowed_count && borrowed[next].offset == offset &&
            !add_value(output, borrowed[next++].value))
            return false;
    }
    return write_out(output);
}

// The caller holds `lock`.
static void note_written(struct journal *journal, uint64_t mark)
{
    bool is_news = mark > journal->written;
    journal->written = mark;
    if (journal->state == JOURNAL_WRITABLE || journal->state == JOURNAL_FULL)
        journal->safe = mark;
    uint64_t due = is_news ? clock_now_ms() + SYNC_DELAY_MS : CLOCK_NEVER;
    if (journal->next_trim.first && journal->next_trim.mark <= mark) {
        journal->written_trim = journal->next_trim;
        journal->next_trim.first = 0;
        due = 0;
    }
    if (mark - journal->synced > UNSYNCED_MAX ||
        journal->unsynced_count > UNSYNCED_SEGMENTS_MAX / 2)
        due = 0;
    if (due < journal->sync_due) {
        journal->sync_due = due;
        background_wake(journal->syncer);
    }
}

void writer_trim_tail(struct journal *journal)
{
    struct segment *tail = &journal->tail;
    if (tail->fd < 0 || tail->size == tail->end || ftruncate(tail->fd, (off_t)tail->end) != 0)
        return;
    pthread_mutex_lock(&journal->lock);
    tail->size = tail->end;
    journal->has_freed_space = true;
    pthread_mutex_unlock(&journal->lock);
}

// For a compaction that has come to the tail. On a full disk, the next is made from its unused
// space.
static void close_tail(struct journal *journal)
{
    writer_trim_tail(journal);
    space_keep(journal);
    struct segment tail = journal->tail;
    if (!start_new_tail(journal, &tail))
        return;
    pthread_mutex_lock(&journal->lock);
    journal->wants_new_tail = false;
    journal->copies_wait = true;
    pthread_mutex_unlock(&journal->lock);
}

static uint64_t write_backlog(struct journal *journal)
{
    struct backlog *batch = &journal->batch;
    pthread_mutex_lock(&journal->lock);
    struct backlog empty = *batch;
    *batch = journal->backlog;
    journal->backlog = empty;
    journal->needs_writer = false;
    uint64_t mark = journal->accepted;
    bool is_broken = journal->state == JOURNAL_BROKEN, closes_tail = journal->wants_new_tail;
    if (closes_tail)
        journal->room -= MIN(journal->room, space_left_in(&journal->tail));
    pthread_mutex_unlock(&journal->lock);

    struct output output; // not cleared: most of it is seldom used
    output.journal = journal;
    output.tail = journal->tail;
    output.start = output.tail.end;
    output.piece_count = output.frame_count = 0;
    bool succeeded = !is_broken && write_batch(&output, batch);
    int error = errno;
    pthread_mutex_lock(&journal->lock);
    errno = error;
    if (succeeded) {
        journal->tail.end = output.tail.end;
        note_written(journal, mark);
    } else if (!is_broken) {
        journal_break(journal, "write");
    }
    pthread_mutex_unlock(&journal->lock);
    backlog_clear(journal, batch);
    if (!succeeded)
        return CLOCK_NEVER;

    if (closes_tail)
        close_tail(journal);
    uint64_t due = space_keep(journal);
    pthread_mutex_lock(&journal->lock);
    compaction_consider(journal);
    if (journal->copies_wait)
        background_wake(journal->compactor);
    pthread_mutex_unlock(&journal->lock);
    return due;
}

uint64_t writer_step(void *context)
{
    struct journal *journal = context;
    journal->writing_since = clock_now_ms();
    uint64_t due = write_backlog(journal);
    journal->writing_since = 0;
    // Last, since those who are woken may take this thread's processor.
    waitlist_wake_all(&journal->awaiting_write);
    waitlist_wake_all(&journal->awaiting_room);
    return due;
}
