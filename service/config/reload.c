// A file that is being written can look valid when it is not complete. So a change is taken only
// once a second look has found the same contents, unless an operator has asked for it.
#include "service/config/reload.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "service/base/background.h"
#include "service/base/clock.h"
#include "service/base/log.h"

#define LOOK_EVERY_MS 2000
#define SECOND_LOOK_MS 1000

struct watched {
    struct reload_group group;
    bool is_fixed[RELOAD_FILES_MAX]; // no file, or a pipe, which cannot be read twice
    // Digests of the contents: those last put in force or refused, and those last seen.
    uint64_t judged, seen;
};

struct reloader {
    struct background *thread;
    _Atomic bool is_hurried;
    size_t count;
    struct watched watched[];
};

struct reading {
    struct config_file fresh[RELOAD_FILES_MAX];
    struct text contents[RELOAD_FILES_MAX];
    char failure[256]; // empty if all could be read
    uint64_t digest;
};

static bool is_regular_file(const char *path)
{
    struct stat status;
    return path && stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

static void read_group(const struct watched *watched, bool is_first, struct reading *reading)
{
    *reading = (struct reading){0};
    for (size_t i = 0; i < RELOAD_FILES_MAX; i++) {
        const struct config_file *file = watched->group.files[i];
        if (!file)
            continue;
        if (!is_first && !watched->is_fixed[i]) {
            reading->fresh[i].path = file->path;
            const char *error = is_regular_file(file->path) ? config_file_read(&reading->fresh[i])
                                                            : "missing, or not a regular file";
            if (error)
                snprintf(reading->failure, sizeof reading->failure, "%s is %s", file->path, error);
            file = &reading->fresh[i];
        }
        reading->contents[i] = buffer_text(&file->content);
        reading->digest =
            XXH3_64bits_withSeed(file->content.data, file->content.length, reading->digest + i);
    }
}

static void judge(struct watched *watched, const struct reading *reading)
{
    const struct reload_group *group = &watched->group;
    const char *error =
        reading->failure[0] ? reading->failure : group->apply(group->context, reading->contents);
    if (error)
        log_write(LOG_WARN, "cannot reload %s, so nothing has changed: %s", group->name, error);
    else
        log_write(LOG_INFO, "reloaded %s", group->name);
    watched->judged = reading->digest;
}

// True if it has found a change that needs a second look.
static bool look_at(struct watched *watched, bool is_hurried)
{
    struct reading reading;
    read_group(watched, false, &reading);
    if (is_hurried || (reading.digest != watched->judged && reading.digest == watched->seen))
        judge(watched, &reading);
    watched->seen = reading.digest;
    for (size_t i = 0; i < RELOAD_FILES_MAX; i++)
        buffer_free(&reading.fresh[i].content);
    return watched->seen != watched->judged;
}

static uint64_t look(void *context)
{
    struct reloader *reloader = context;
    bool is_hurried = atomic_exchange(&reloader->is_hurried, false), has_doubts = false;
    for (size_t i = 0; i < reloader->count; i++)
        has_doubts |= look_at(&reloader->watched[i], is_hurried);
    return clock_now_ms() + (has_doubts ? SECOND_LOOK_MS : LOOK_EVERY_MS);
}

// False if it has nothing that can change.
static bool watch(struct watched *watched, const struct reload_group *group)
{
    *watched = (struct watched){.group = *group};
    bool can_change = false;
    for (size_t i = 0; i < RELOAD_FILES_MAX; i++) {
        watched->is_fixed[i] = !group->files[i] || !is_regular_file(group->files[i]->path);
        can_change |= !watched->is_fixed[i];
    }
    struct reading first;
    read_group(watched, true, &first);
    watched->judged = watched->seen = first.digest;
    return can_change;
}

struct reloader *reloader_start(const struct reload_group *groups, size_t count)
{
    struct reloader *reloader = calloc(1, sizeof *reloader + count * sizeof(struct watched));
    if (!reloader)
        return NULL;
    for (size_t i = 0; i < count; i++)
        reloader->count += watch(&reloader->watched[reloader->count], &groups[i]);
    if (!reloader->count)
        return reloader;
    reloader->thread = background_create("reload", look, reloader);
    if (!reloader->thread) {
        free(reloader);
        return NULL;
    }
    background_start(reloader->thread);
    return reloader;
}

void reloader_hurry(struct reloader *reloader)
{
    reloader->is_hurried = true;
    if (reloader->thread)
        background_wake(reloader->thread);
}

void reloader_stop(struct reloader *reloader)
{
    if (reloader)
        background_destroy(reloader->thread);
    free(reloader);
}
