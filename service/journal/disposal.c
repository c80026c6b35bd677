#include "service/journal/disposal.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "service/journal/directory.h"

// A backup may be reading the file, or be a hard link to it. The kernel grants a write lease only
// to a file's one user. It tells a holder of a newcomer by a signal: this one is ignored.
static bool is_ours_alone(int fd, const struct stat *file)
{
    return file->st_nlink == 0 && fcntl(fd, F_SETSIG, SIGURG) == 0 &&
           fcntl(fd, F_SETLEASE, F_WRLCK) == 0 && fcntl(fd, F_SETLEASE, F_UNLCK) == 0;
}

uint64_t disposal_step(struct disposal *disposal, uint64_t generation, size_t lump)
{
    if (disposal->fd < 0)
        disposal->fd = directory_detach_oldest(disposal->directory, generation);
    struct stat file;
    if (disposal->fd < 0 || fstat(disposal->fd, &file) != 0)
        return 0;
    if (file.st_size > (off_t)lump && is_ours_alone(disposal->fd, &file) &&
        ftruncate(disposal->fd, file.st_size - (off_t)lump) == 0)
        return lump;
    disposal_close(disposal);
    return (uint64_t)file.st_size;
}

void disposal_close(struct disposal *disposal)
{
    if (disposal->fd >= 0)
        close(disposal->fd);
    disposal->fd = -1;
}
