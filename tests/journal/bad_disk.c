// Stands between the program and the disk. Files in the directory $DISK_FAULTS say what goes wrong:
//
//     full    no file can be extended
//     write   a write stops half way
//     sync    a sync fails
//     slow    writing, syncing and cutting a file take long
//     stuck   writes and syncs do not return
//     crash   holds a count: the process dies at that call of those that make a change durable
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

#define WRAP(type, name, ...)                                                                      \
    type __real_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__)

// The number in the file, or 0 when there is no file.
static long fault(const char *name)
{
    char path[PATH_MAX], digits[16] = "";
    snprintf(path, sizeof path, "%s/%s", getenv("DISK_FAULTS") ?: "", name);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    ssize_t length = read(fd, digits, sizeof digits - 1);
    close(fd);
    return length > 0 ? strtol(digits, NULL, 10) : 0;
}

static void crash_if_due(void)
{
    static _Atomic long calls;
    long count = fault("crash");
    if (count && ++calls >= count)
        raise(SIGKILL);
}

static void dawdle_if_slow(void)
{
    if (fault("slow"))
        usleep(30000);
}

static void wait_while_stuck(void)
{
    while (fault("stuck"))
        usleep(1000);
}

static bool sync_fails(void)
{
    crash_if_due();
    dawdle_if_slow();
    wait_while_stuck();
    bool fails = fault("sync");
    errno = EIO;
    return fails;
}

WRAP(int, posix_fallocate, int fd, off_t offset, off_t length)
{
    return fault("full") && offset + length > lseek(fd, 0, SEEK_END)
               ? ENOSPC
               : __real_posix_fallocate(fd, offset, length);
}

WRAP(ssize_t, pwritev, int fd, const struct iovec *parts, int count, off_t offset)
{
    dawdle_if_slow();
    wait_while_stuck();
    return __real_pwritev(fd, parts, fault("write") ? count - 1 : count, offset);
}

WRAP(int, fdatasync, int fd)
{
    return sync_fails() ? -1 : __real_fdatasync(fd);
}

WRAP(int, fsync, int fd)
{
    return sync_fails() ? -1 : __real_fsync(fd);
}

WRAP(int, ftruncate, int fd, off_t length)
{
    dawdle_if_slow();
    return __real_ftruncate(fd, length);
}

WRAP(int, renameat, int from_directory, const char *from, int to_directory, const char *to)
{
    crash_if_due();
    return __real_renameat(from_directory, from, to_directory, to);
}

WRAP(int, unlinkat, int directory, const char *name, int flags)
{
    crash_if_due();
    return __real_unlinkat(directory, name, flags);
}
