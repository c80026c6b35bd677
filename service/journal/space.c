// Space on the disk, taken before it is needed, so that a record that has been accepted can always
// be written. It is held as spare files of zeros, each of which becomes a segment.
//
// The less a record is needed, the more room it must leave:
//
//     growth | optional | removal | copy | purge |
//                       '- reserve for removals  '- enough to compact the largest segment
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "service/base/clock.h"
#include "service/base/log.h"
#include "service/journal/state.h"

#define SEGMENT_MIN (32 * KIB)
#define SEGMENT_USUAL (512 * KIB)
// Removing a larger file can hold up the whole machine, where the disk discards what is freed.
#define SEGMENT_MAX (8 * MIB)
// What a segment may lose to its header, and to a record that does not fit its end.
#define SEGMENT_MARGIN (HEADER_SIZE + RECORD_SIZE_MAX)

#define PURGE_RESERVE (16 * KIB)
#define REMOVAL_RESERVE_MIN (256 * KIB)
#define REMOVAL_RESERVE_MAX (8 * MIB)
// With less than this for growth the disk is full. Recovering takes twice as much, or a disk at the
// line would flap between the two.
#define GROWTH_ROOM_MIN (128 * KIB)
#define RETRY_MS 500

uint64_t space_floor(const struct journal *journal, enum record_need need)
{
    if (need == NEED_PURGE)
        return 0;
    if (need == NEED_COPY)
        return PURGE_RESERVE;
    // No record is twice the size of its entry.
    uint64_t live = 2 * (uint64_t)cache_usage(journal->cache).bytes;
    uint64_t copies = MIN(journal->largest.segment + journal->largest.record, live);
    uint64_t removals = MIN(REMOVAL_RESERVE_MIN + live / 32, REMOVAL_RESERVE_MAX);
    return PURGE_RESERVE + SEGMENT_MIN + copies +
           (need == NEED_GROWTH     ? removals
            : need == NEED_OPTIONAL ? removals / 2
                                    : 0);
}

static uint64_t usable(uint64_t bytes)
{
    return bytes - MIN(bytes, SEGMENT_MARGIN);
}

uint64_t space_left_in(const struct segment *segment)
{
    return usable(segment->size - segment->end);
}

static size_t spare_count(const struct journal *journal)
{
    return journal->spare_sizes.length / sizeof(uint64_t);
}

static uint64_t *spare_sizes(const struct journal *journal)
{
    return (uint64_t *)journal->spare_sizes.data;
}

static struct file_name spare_name(const struct journal *journal, size_t index)
{
    return file_name((struct file_id){FILE_SPARE, journal->first_spare + index});
}

static bool add_spare(struct journal *journal, uint64_t size)
{
    struct file_name name = spare_name(journal, spare_count(journal));
    journal->spare_sizes.failure = BUFFER_OK;
    errno = ENOMEM;
    int fd =
        buffer_room(&journal->spare_sizes, sizeof size)
            ? openat(journal->directory, name.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)
            : -1;
    if (fd < 0)
        return false;
    int error = posix_fallocate(fd, 0, (off_t)size);
    close(fd);
    if (error) {
        unlinkat(journal->directory, name.text, 0);
        errno = error;
        return false;
    }
    buffer_append(&journal->spare_sizes, (struct text){(char *)&size, sizeof size});
    journal->spare_bytes += size;
    return true;
}

static void remove_last_spare(struct journal *journal)
{
    journal->spare_sizes.length -= sizeof(uint64_t);
    journal->spare_bytes -= spare_sizes(journal)[spare_count(journal)];
    unlinkat(journal->directory, spare_name(journal, spare_count(journal)).text, 0);
}

void space_free_spares(struct journal *journal)
{
    while (spare_count(journal))
        remove_last_spare(journal);
}

// The header comes before the name, so that a backup never finds a segment without one.
bool space_open_segment(struct journal *journal, const struct file_header *header,
                        struct segment *segment)
{
    errno = ENOSPC;
    if (!spare_count(journal))
        return false;
    struct file_name spare = spare_name(journal, 0);
    *segment = (struct segment){openat(journal->directory, spare.text, O_WRONLY | O_CLOEXEC),
                                *header, HEADER_SIZE, spare_sizes(journal)[0]};
    if (segment->fd < 0)
        return false;
    if (!segment_write_header(segment) ||
        renameat(journal->directory, spare.text, journal->directory,
                 file_name((struct file_id){FILE_SEGMENT, header->number}).text) != 0) {
        close(segment->fd);
        return false;
    }
    journal->first_spare++;
    journal->spare_bytes -= segment->size;
    journal->spare_sizes.length -= sizeof(uint64_t);
    memmove(spare_sizes(journal), spare_sizes(journal) + 1, journal->spare_sizes.length);
    return true;
}

// The caller holds `lock`.
static void count_room(struct journal *journal)
{
    uint64_t held = space_left_in(&journal->tail) + journal->spare_bytes -
                    spare_count(journal) * SEGMENT_MARGIN;
    journal->room = held - MIN(held, journal->accepted - journal->written);
    journal->file_bytes = journal->closed_bytes + journal->tail.size + journal->spare_bytes;
}

// Small files for a small cache or a small disk, so that little is set aside.
static uint64_t segment_size(const struct journal *journal)
{
    uint64_t used = journal_used_bytes(journal);
    uint64_t size = MIN(MAX(used / 8, SEGMENT_USUAL), (used + journal->free_bytes) / 32);
    return MAX(MIN(size, SEGMENT_MAX) / SEGMENT_MIN, 1) * SEGMENT_MIN;
}

// Returns 0, or why there is less than `room` and a spare.
static int grow_to(struct journal *journal, uint64_t has, uint64_t room, uint64_t size)
{
    while (has < room || !spare_count(journal)) {
        if (add_spare(journal, size))
            has += usable(size);
        else if ((size /= 2) < SEGMENT_MIN)
            return errno;
    }
    return 0;
}

// The caller holds `lock`. `error` is why it could not grow, or 0.
static void judge(struct journal *journal, uint64_t wanted, int error)
{
    uint64_t floor = space_floor(journal, NEED_GROWTH);
    journal->too_large = error && journal->room < floor + wanted ? wanted : 0;
    if (error && journal->state == JOURNAL_WRITABLE)
        journal->full_since = clock_now_ms();
    errno = error;
    if (journal->state == JOURNAL_REWRITING && error && journal->room < PURGE_RESERVE + wanted) {
        journal_break(journal, "rewrite");
    } else if (journal->state == JOURNAL_WRITABLE && error &&
               journal->room < floor + GROWTH_ROOM_MIN) {
        log_write(LOG_ERROR,
                  "cannot extend the journal in %s: %s; writes are refused until it heals",
                  journal->options.path, strerror(error));
        journal->errors++;
        journal->state = JOURNAL_FULL;
    } else if (journal->state == JOURNAL_FULL && journal->room >= floor + 2 * GROWTH_ROOM_MIN) {
        log_write(LOG_INFO, "the journal has room again");
        journal->state = JOURNAL_WRITABLE;
    }
}

// What a passing burst, or a value that was too large, has left. The caller holds `lock`, which
// this lets go of for a while.
static void give_back_beyond(struct journal *journal, uint64_t room)
{
    while (spare_count(journal) > 1) {
        uint64_t last = spare_sizes(journal)[spare_count(journal) - 1];
        if (journal->room < room + last)
            break;
        journal->room -= usable(last);
        pthread_mutex_unlock(&journal->lock);
        remove_last_spare(journal);
        pthread_mutex_lock(&journal->lock);
    }
    count_room(journal);
}

uint64_t space_keep(struct journal *journal)
{
    uint64_t now = clock_now_ms();
    pthread_mutex_lock(&journal->lock);
    count_room(journal);
    uint64_t size = segment_size(journal), wanted = journal->wanted_room, has = journal->room;
    uint64_t usual = space_floor(journal, NEED_GROWTH) + MAX(size, 2 * GROWTH_ROOM_MIN);
    // A disk that has refused is asked again when it may have changed, not for each record.
    bool is_due = now >= journal->grow_again_at || journal->has_freed_space;
    bool asks = is_due ? has < usual + wanted || !spare_count(journal)
                       : wanted || (journal->state == JOURNAL_WRITABLE &&
                                    has < space_floor(journal, NEED_GROWTH) + GROWTH_ROOM_MIN);
    journal->wanted_room = 0;
    journal->has_freed_space = false;
    if (wanted)
        journal->keeps_spares_until = now + RETRY_MS;

    if (asks) {
        pthread_mutex_unlock(&journal->lock);
        int error = grow_to(journal, has, usual + wanted, size);
        uint64_t free_bytes = directory_free_bytes(journal->directory);
        pthread_mutex_lock(&journal->lock);
        journal->free_bytes = free_bytes;
        journal->grow_again_at = error ? now + RETRY_MS : 0;
        count_room(journal);
        judge(journal, wanted, error);
    } else if (is_due) {
        journal->grow_again_at = 0;
        judge(journal, 0, 0);
    }
    if (now >= journal->keeps_spares_until)
        give_back_beyond(journal, usual + size);
    pthread_mutex_unlock(&journal->lock);
    uint64_t due = journal->grow_again_at ?: CLOCK_NEVER;
    return now < journal->keeps_spares_until ? MIN(due, journal->keeps_spares_until) : due;
}
