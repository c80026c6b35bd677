#include "service/config/container.h"

#include <limits.h>
#include <stdio.h>

#include "service/base/macros.h"
#include "service/base/units.h"

// Version 1 writes "no limit" as a number near 2^63.
#define LIMIT_MAX ((uint64_t)1 << 60)

struct group {
    const char *root, *mount;
    struct text path;
};

// A number that follows `start` on the first line that has it. 0 for none, "max" or -1.
static uint64_t read_after(const struct group *group, const char *name, struct text start,
                           int field)
{
    char line[PATH_MAX];
    snprintf(line, sizeof line, "%s/sys/fs/cgroup%s%.*s/%s", group->root, group->mount,
             (int)group->path.length, group->path.data, name);
    FILE *file = fopen(line, "re");
    if (!file)
        return 0;
    struct text rest;
    do
        rest = text_of(fgets(line, sizeof line, file));
    while (rest.data && !text_starts_with(rest, start));
    fclose(file);
    if (!rest.data)
        return 0;
    rest = text_skip(rest, start.length);
    while (field-- > 0)
        text_split(&rest, ' ');
    uint64_t number;
    return units_parse_unsigned(text_split(&rest, ' '), &number) && number < LIMIT_MAX ? number : 0;
}

static uint64_t read_number(const struct group *group, const char *name, int field)
{
    return read_after(group, name, TEXT(""), field);
}

static void tighten(uint64_t *limit, uint64_t found)
{
    if (found && (!*limit || found < *limit))
        *limit = found;
}

static void tighten_cpus(uint64_t *limit, uint64_t quota, uint64_t period)
{
    tighten(limit, period ? howmany(quota, period) : 0);
}

// Each ancestor's limit binds too. Inside a container only the top of the path may be mounted.
static void read_with_ancestors(struct group group, struct container_limits *limits)
{
    for (;;) {
        tighten(&limits->memory_bytes, read_number(&group, "memory.max", 0));
        tighten(&limits->memory_bytes, read_number(&group, "memory.high", 0));
        tighten(&limits->memory_bytes, read_number(&group, "memory.limit_in_bytes", 0));
        // Version 1 shows here the limit of an ancestor that is not mounted.
        tighten(&limits->memory_bytes,
                read_after(&group, "memory.stat", TEXT("hierarchical_memory_limit "), 0));
        tighten_cpus(&limits->cpus, read_number(&group, "cpu.max", 0),
                     read_number(&group, "cpu.max", 1));
        tighten_cpus(&limits->cpus, read_number(&group, "cpu.cfs_quota_us", 0),
                     read_number(&group, "cpu.cfs_period_us", 0));
        const char *slash = memrchr(group.path.data, '/', group.path.length);
        if (!slash)
            return;
        group.path.length = (size_t)(slash - group.path.data);
    }
}

struct container_limits container_read_limits(const char *root)
{
    struct container_limits limits = {0};
    char line[PATH_MAX];
    snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
    FILE *groups = fopen(line, "re");
    if (!groups)
        return limits;
    // Each line is "number:controllers:path", with no controllers in version 2.
    while (fgets(line, sizeof line, groups)) {
        struct text path = text_trim(text_of(line));
        text_split(&path, ':');
        struct text controllers = text_split(&path, ':');
        while (path.data && controllers.data) {
            struct text name = text_split(&controllers, ',');
            const char *mount = name.length == 0                    ? ""
                                : text_equals(name, TEXT("memory")) ? "/memory"
                                : text_equals(name, TEXT("cpu"))    ? "/cpu"
                                                                    : NULL;
            if (mount)
                read_with_ancestors((struct group){root, mount, path}, &limits);
        }
    }
    fclose(groups);
    return limits;
}
