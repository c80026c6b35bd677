#include "service/journal/tail.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "service/base/macros.h"
#include "service/journal/directory.h"
#include "service/journal/guard.h"

// What is mapped counts as resident, so little is.
#define WINDOW (512 * KIB)
// For a longer record, one system call is cheaper than a fault for each page.
#define MAPPED_RECORD_MAX (4 * KIB)

bool tail_create(struct tail *tail, int directory, uint64_t generation)
{
    *tail = (struct tail){.fd = directory_create_draft(directory),
                          .generation = generation,
                          .end = FILE_HEADER_SIZE,
                          .allocated = FILE_HEADER_SIZE};
    if (tail->fd >= 0 && file_write_header(tail->fd, generation, tail->end) &&
        directory_publish_draft(directory, tail->fd, (struct file_id){FILE_LOG, generation}))
        return true;
    tail_close(tail);
    return false;
}

bool tail_resume(struct tail *tail, int directory, uint64_t generation, uint64_t end, bool is_torn)
{
    struct file_name name = file_name((struct file_id){FILE_LOG, generation});
    *tail = (struct tail){.fd = openat(directory, name.text, O_RDWR | O_CLOEXEC),
                          .generation = generation,
                          .end = end,
                          .allocated = end};
    if (tail->fd < 0)
        return false;
    if (is_torn)
        return ftruncate(tail->fd, (off_t)end) == 0 && tail_sync(tail) && fsync(tail->fd) == 0 &&
               fsync(directory) == 0;
    // The room that it had is asked for again, since in a copy it may be a hole.
    off_t size = lseek(tail->fd, 0, SEEK_END);
    if (size > (off_t)end)
        tail_allocate(tail, (uint64_t)size - end);
    return true;
}

static void unmap(struct tail *tail)
{
    if (tail->window)
        munmap(tail->window, WINDOW);
    tail->window = NULL;
}

void tail_close(struct tail *tail)
{
    unmap(tail);
    if (tail->fd >= 0)
        close(tail->fd);
    tail->fd = -1;
}

void tail_trim(struct tail *tail, uint64_t room)
{
    uint64_t size = tail->end + MIN(room, tail_room(tail));
    if (ftruncate(tail->fd, (off_t)size) == 0)
        tail->allocated = size;
}

bool tail_allocate(struct tail *tail, uint64_t room)
{
    if (room <= tail_room(tail))
        return true;
    int error = posix_fallocate(tail->fd, (off_t)tail->allocated, (off_t)(room - tail_room(tail)));
    if (error) {
        tail_trim(tail, room); // it may have taken all that the disk had before it failed
        errno = error;
        return false;
    }
    tail->allocated = tail->end + room;
    return true;
}

static bool move_window(struct tail *tail)
{
    unmap(tail);
    tail->window_at = tail->end - tail->end % (uint64_t)getpagesize();
    char *window =
        mmap(NULL, WINDOW, PROT_READ | PROT_WRITE, MAP_SHARED, tail->fd, (off_t)tail->window_at);
    if (window == MAP_FAILED)
        return false;
    madvise(window, WINDOW, MADV_RANDOM); // reading ahead would clear megabytes in one fault
    tail->window = window;
    return true;
}

struct copy {
    char *to;
    const struct iovec *parts;
};

// The frame goes in last and at once, so that a record is either whole or does not begin.
static void copy_in(void *context)
{
    const struct copy *copy = context;
    const char *head = copy->parts[0].iov_base;
    char *out =
        mempcpy(copy->to + RECORD_WORD, head + RECORD_WORD, copy->parts[0].iov_len - RECORD_WORD);
    for (int i = 1; i < RECORD_PARTS; i++)
        out = mempcpy(out, copy->parts[i].iov_base, copy->parts[i].iov_len);
    uint64_t frame;
    memcpy(&frame, head, sizeof frame);
    __atomic_store_n((uint64_t *)copy->to, frame, __ATOMIC_RELEASE);
}

static enum append_status append_mapped(struct tail *tail, const struct encoded *record)
{
    bool fits = tail->window && tail->end + record->size <= tail->window_at + WINDOW;
    if (!fits && !move_window(tail))
        return APPEND_FAILED;
    struct copy copy = {tail->window + (tail->end - tail->window_at), record->parts};
    return guard_run(copy_in, &copy) ? APPEND_OK : APPEND_TORN;
}

static enum append_status append_written(const struct tail *tail, const struct encoded *record)
{
    ssize_t written = pwritev(tail->fd, record->parts, RECORD_PARTS, (off_t)tail->end);
    if (written < 0)
        return APPEND_FAILED;
    if ((size_t)written == record->size)
        return APPEND_OK;
    errno = EIO;
    return APPEND_TORN;
}

enum append_status tail_append(struct tail *tail, const struct encoded *record)
{
    enum append_status status = record->size <= MAPPED_RECORD_MAX ? append_mapped(tail, record)
                                                                  : append_written(tail, record);
    if (status == APPEND_OK)
        tail->end += record->size;
    return status;
}

// The header follows the data to the disk with the next sync, so it never claims too much.
bool tail_sync(const struct tail *tail)
{
    return fdatasync(tail->fd) == 0 && file_write_header(tail->fd, tail->generation, tail->end);
}
