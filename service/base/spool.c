// Lines are added to one buffer while the thread writes out the other. The thread is never joined,
// since it may be stuck in a write when the process wants to exit.
#include "service/base/spool.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include "service/base/macros.h"

#define BUFFER_BYTES (256 * KIB)
#define KEPT_FOR_IMPORTANT (32 * KIB)
#define DRAIN_PATIENCE_NS 250000000L

static char buffers[2][BUFFER_BYTES];

static struct {
    bool has_thread;
    pthread_mutex_t lock;
    pthread_cond_t has_lines, has_written;
    unsigned filling; // which buffer
    size_t length;
    bool is_writing;
} spool = {
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .has_lines = PTHREAD_COND_INITIALIZER,
    .has_written = PTHREAD_COND_INITIALIZER,
};

// Whoever shares the descriptor may have made it non-blocking.
static void write_all(struct text text)
{
    while (text.length) {
        ssize_t written = write(STDERR_FILENO, text.data, text.length);
        if (written > 0)
            text = text_skip(text, (size_t)written);
        else if (errno == EAGAIN)
            poll(&(struct pollfd){STDERR_FILENO, POLLOUT, 0}, 1, -1);
        else if (errno != EINTR)
            return;
    }
}

static void *keep_writing(void *unused)
{
    pthread_mutex_lock(&spool.lock);
    for (;;) {
        while (!spool.length)
            pthread_cond_wait(&spool.has_lines, &spool.lock);
        struct text lines = {buffers[spool.filling], spool.length};
        spool.filling ^= 1;
        spool.length = 0;
        spool.is_writing = true;
        pthread_mutex_unlock(&spool.lock);
        write_all(lines);
        pthread_mutex_lock(&spool.lock);
        spool.is_writing = false;
        pthread_cond_broadcast(&spool.has_written);
    }
    return unused;
}

bool spool_start(void)
{
    pthread_t thread;
    errno = pthread_create(&thread, NULL, keep_writing, NULL);
    if (errno)
        return false;
    pthread_setname_np(thread, "log");
    pthread_detach(thread);
    spool.has_thread = true;
    return true;
}

bool spool_add(struct text line, bool is_important)
{
    if (!spool.has_thread) {
        write_all(line);
        return true;
    }
    pthread_mutex_lock(&spool.lock);
    bool fits =
        spool.length + line.length + (is_important ? 0 : KEPT_FOR_IMPORTANT) <= BUFFER_BYTES;
    if (fits) {
        text_copy(buffers[spool.filling] + spool.length, line);
        spool.length += line.length;
        pthread_cond_signal(&spool.has_lines);
    }
    pthread_mutex_unlock(&spool.lock);
    return fits;
}

void spool_drain(void)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += (until.tv_nsec + DRAIN_PATIENCE_NS) / 1000000000;
    until.tv_nsec = (until.tv_nsec + DRAIN_PATIENCE_NS) % 1000000000;
    pthread_mutex_lock(&spool.lock);
    while (spool.length || spool.is_writing)
        if (pthread_cond_clockwait(&spool.has_written, &spool.lock, CLOCK_MONOTONIC, &until))
            break;
    pthread_mutex_unlock(&spool.lock);
}
