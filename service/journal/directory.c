#include "service/journal/directory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "service/base/macros.h"
#include "service/journal/record.h"

#define DRAFT "lapse.draft"
#define DIRECTORY_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

struct file_name file_name(struct file_id id)
{
    struct file_name name;
    snprintf(name.text, sizeof name.text, "%010" PRIu64 ".%s", id.generation,
             id.kind == FILE_LOG ? "journal" : "snapshot");
    return name;
}

static bool parse_name(const char *name, struct file_id *id)
{
    *id = (struct file_id){strstr(name, ".journal") ? FILE_LOG : FILE_SNAPSHOT,
                           strtoull(name, NULL, 10)};
    return id->generation && strcmp(name, file_name(*id).text) == 0;
}

bool file_write_header(int fd, uint64_t generation, uint64_t synced)
{
    char header[FILE_HEADER_SIZE];
    file_header_encode(header, generation, synced);
    errno = ENOSPC; // for a short write
    return pwrite(fd, header, sizeof header, 0) == sizeof header;
}

// A directory that is new outlives a power cut only once its parent has been synced.
static bool create_directory(const char *path)
{
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    int parent = mkdir(path, 0700) == 0 ? open(dirname(copy), DIRECTORY_FLAGS) : -1;
    if (parent < 0)
        return errno == EEXIST;
    bool is_synced = fsync(parent) == 0;
    close(parent);
    return is_synced;
}

int directory_open(const char *path)
{
    int directory = create_directory(path) ? open(path, DIRECTORY_FLAGS) : -1;
    if (directory < 0 || (faccessat(directory, ".", W_OK, AT_EACCESS) == 0 &&
                          flock(directory, LOCK_EX | LOCK_NB) == 0))
        return directory;
    close(directory);
    return -1;
}

typedef bool file_visitor(int directory, struct file_id id, uint64_t generations[2]);

// Passes over whatever is not Lapse's, such as lost+found.
static bool visit_files(int directory, file_visitor *visit, uint64_t generations[2])
{
    struct dirent **names;
    int count = scandirat(directory, ".", &names, NULL, NULL);
    if (count < 0)
        return false;
    bool succeeded = true;
    for (int i = 0; i < count; i++) {
        struct file_id id;
        if (succeeded && parse_name(names[i]->d_name, &id))
            succeeded = visit(directory, id, generations);
        free(names[i]);
    }
    free(names);
    return succeeded;
}

static bool note_newest(int directory, struct file_id id, uint64_t newest[2])
{
    (void)directory;
    newest[id.kind] = MAX(newest[id.kind], id.generation);
    return true;
}

bool directory_list(int directory, uint64_t newest[2])
{
    newest[FILE_SNAPSHOT] = newest[FILE_LOG] = 0;
    return visit_files(directory, note_newest, newest);
}

static bool note_oldest(int directory, struct file_id id, uint64_t oldest[2])
{
    (void)directory;
    oldest[id.kind] = MIN(oldest[id.kind], id.generation);
    return true;
}

int directory_detach_oldest(int directory, uint64_t before)
{
    uint64_t oldest[2] = {before, before};
    visit_files(directory, note_oldest, oldest);
    struct file_id id = {.kind =
                             oldest[FILE_LOG] < oldest[FILE_SNAPSHOT] ? FILE_LOG : FILE_SNAPSHOT};
    id.generation = oldest[id.kind];
    if (id.generation == before)
        return -1;
    int fd = openat(directory, file_name(id).text, O_WRONLY | O_CLOEXEC);
    if (fd < 0 || unlinkat(directory, file_name(id).text, 0) == 0)
        return fd;
    close(fd);
    return -1;
}

static bool remove_if_outside(int directory, struct file_id id, uint64_t range[2])
{
    return (id.generation >= range[0] && id.generation <= range[1]) ||
           unlinkat(directory, file_name(id).text, 0) == 0;
}

bool directory_keep(int directory, uint64_t first, uint64_t last)
{
    directory_discard_draft(directory);
    return visit_files(directory, remove_if_outside, (uint64_t[]){first, last});
}

uint64_t directory_free_bytes(int directory)
{
    struct statvfs disk;
    bool is_known = fstatvfs(directory, &disk) == 0 && disk.f_blocks;
    return is_known ? (uint64_t)disk.f_bavail * disk.f_frsize : INT64_MAX;
}

int directory_create_draft(int directory)
{
    directory_discard_draft(directory);
    return openat(directory, DRAFT, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

bool directory_publish_draft(int directory, int fd, struct file_id id)
{
    return fdatasync(fd) == 0 && renameat(directory, DRAFT, directory, file_name(id).text) == 0 &&
           fsync(directory) == 0;
}

void directory_discard_draft(int directory)
{
    unlinkat(directory, DRAFT, 0);
}
