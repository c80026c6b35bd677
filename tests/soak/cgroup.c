#include "tests/soak/cgroup.h"
#include "tests/support/support.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char own[PATH_MAX], limited[PATH_MAX], aside[PATH_MAX];
static bool is_version_1;

static bool set(const char *group, const char *name, const char *value)
{
    int file = open(text("%s/%s", group, name), O_WRONLY | O_CLOEXEC);
    bool is_set = file >= 0 && write(file, value, strlen(value)) > 0;
    if (file >= 0)
        close(file);
    return is_set;
}

// The number that follows `label` in the file.
static double get(const char *name, const char *label)
{
    const char *contents = text_of_file(text("%s/%s", limited, name), NULL);
    const char *found = contents ? strstr(contents, label) : NULL;
    CHECK(found, "cannot read \"%s\" from %s/%s", label, limited, name);
    return strtod(found + strlen(label), NULL);
}

static void make_child(char path[PATH_MAX], const char *name)
{
    const char *child = text("%s/lapse-%s-%d", own, name, getpid());
    CHECK(mkdir(child, 0755) == 0, "cannot make the cgroup %s: %s", child, strerror(errno));
    snprintf(path, PATH_MAX, "%s", child);
}

// In version 2 a group can limit its children only while it has no process of its own.
static void delegate_memory(void)
{
    make_child(aside, "clients");
    CHECK(set(aside, "cgroup.procs", "0") && set(own, "cgroup.subtree_control", "+memory"),
          "%s cannot limit its children. Give this program a cgroup to itself:\n"
          "  systemd-run --user --scope -p Delegate=yes %s",
          own, program_invocation_name);
}

void cgroup_create(size_t limit_bytes)
{
    const char *groups = text_of_file("/proc/self/cgroup", NULL);
    is_version_1 = strstr(groups, ":memory:");
    const char *line = strstr(groups, is_version_1 ? ":memory:" : "0::");
    CHECK(line, "this machine has no memory cgroups");
    const char *path = strchr(line, '/');
    snprintf(own, sizeof own, "/sys/fs/cgroup%s%.*s", is_version_1 ? "/memory" : "",
             (int)strcspn(path, "\n"), path);
    make_child(limited, "soak");

    const char *limit = text("%zu", limit_bytes);
    if (is_version_1) {
        assert_true(set(limited, "memory.limit_in_bytes", limit));
        set(limited, "memory.swappiness", "0");
        // Sockets are counted only once they have a limit. This one is too high to hold them back.
        set(limited, "memory.kmem.tcp.limit_in_bytes", text("%zu", 8 * limit_bytes));
        return;
    }
    if (access(text("%s/memory.max", limited), F_OK) != 0)
        delegate_memory();
    assert_true(set(limited, "memory.max", limit));
    set(limited, "memory.swap.max", "0");
}

void cgroup_enter(void)
{
    if (!set(limited, "cgroup.procs", "0"))
        _exit(126);
}

struct cgroup_usage cgroup_usage(void)
{
    if (!is_version_1)
        return (struct cgroup_usage){get("memory.peak", ""), 0, get("memory.events", "oom_kill ")};
    return (struct cgroup_usage){get("memory.max_usage_in_bytes", ""),
                                 get("memory.kmem.tcp.max_usage_in_bytes", ""),
                                 get("memory.oom_control", "oom_kill ")};
}

static void remove_child(char path[PATH_MAX])
{
    if (*path && rmdir(path) != 0)
        perror(path);
    *path = '\0';
}

void cgroup_remove(void)
{
    remove_child(limited);
    if (*aside) {
        set(own, "cgroup.subtree_control", "-memory");
        set(own, "cgroup.procs", "0");
    }
    remove_child(aside);
}
