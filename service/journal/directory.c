#include "service/journal/directory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "service/base/macros.h"

// Version 1 wrote a file under this name until it was finished.
#define DRAFT "lapse.draft"
#define DIRECTORY_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

struct file_name file_name(struct file_id id)
{
    struct file_name name;
    if (id.kind == FILE_SPARE) // a backup takes the names that start with a digit
        snprintf(name.text, sizeof name.text, "spare.%" PRIu64, id.number);
    else
        snprintf(name.text, sizeof name.text, "%010" PRIu64 ".%s", id.number,
                 id.kind == FILE_SEGMENT ? "journal" : "snapshot");
    return name;
}

static bool parse_name(const char *name, struct file_id *id)
{
    id->number = strtoull(name + strcspn(name, "0123456789"), NULL, 10);
    for (id->kind = 0; id->number && id->kind < FILE_KINDS; id->kind++)
        if (strcmp(name, file_name(*id).text) == 0)
            return true;
    return false;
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

typedef bool file_visitor(int directory, struct file_id id, uint64_t *lowest, uint64_t *highest);

// Passes over whatever is not Lapse's, such as lost+found.
static bool visit_files(int directory, file_visitor *visit, uint64_t *lowest, uint64_t *highest)
{
    struct dirent **names;
    int count = scandirat(directory, ".", &names, NULL, NULL);
    if (count < 0)
        return false;
    bool succeeded = true;
    for (int i = 0; i < count; i++) {
        struct file_id id;
        if (succeeded && parse_name(names[i]->d_name, &id))
            succeeded = visit(directory, id, lowest, highest);
        free(names[i]);
    }
    free(names);
    return succeeded;
}

static bool note_number(int directory, struct file_id id, uint64_t *lowest, uint64_t *highest)
{
    (void)directory;
    lowest[id.kind] = MIN(lowest[id.kind] ?: id.number, id.number);
    highest[id.kind] = MAX(highest[id.kind], id.number);
    return true;
}

bool directory_list(int directory, uint64_t lowest[FILE_KINDS], uint64_t highest[FILE_KINDS])
{
    for (enum file_kind kind = 0; kind < FILE_KINDS; kind++)
        lowest[kind] = highest[kind] = 0;
    return visit_files(directory, note_number, lowest, highest);
}

static bool remove_if_outside(int directory, struct file_id id, uint64_t *first, uint64_t *last)
{
    return (id.kind != FILE_SPARE && id.number >= *first && id.number <= *last) ||
           unlinkat(directory, file_name(id).text, 0) == 0;
}

bool directory_keep(int directory, uint64_t first, uint64_t last)
{
    unlinkat(directory, DRAFT, 0);
    return visit_files(directory, remove_if_outside, &first, &last);
}

uint64_t directory_free_bytes(int directory)
{
    struct statvfs disk;
    bool is_known = fstatvfs(directory, &disk) == 0 && disk.f_blocks;
    return is_known ? (uint64_t)disk.f_bavail * disk.f_frsize : INT64_MAX;
}

int directory_open_file(int directory, struct file_id id)
{
    return openat(directory, file_name(id).text, O_RDONLY | O_CLOEXEC);
}

bool directory_remove(int directory, struct file_id id, uint64_t *bytes)
{
    struct stat file;
    if (fstatat(directory, file_name(id).text, &file, 0) != 0 ||
        unlinkat(directory, file_name(id).text, 0) != 0)
        return errno == ENOENT;
    *bytes += (uint64_t)file.st_size;
    return true;
}
