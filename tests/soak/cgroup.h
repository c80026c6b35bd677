// A memory cgroup, version 1 or 2, made as a child of this process's own. One at a time.
#pragma once

#include <stddef.h>

struct cgroup_usage {
    double peak_bytes;
    double peak_socket_bytes; // version 1 counts these apart; version 2 includes them
    double kills;
};

// Fails the test, saying why, if this process may not.
void cgroup_create(size_t limit_bytes);
// Moves the calling process into it: a `prepare` for server_launch.
void cgroup_enter(void);
struct cgroup_usage cgroup_usage(void);
// Call when it is empty. Does nothing if there is none.
void cgroup_remove(void);
