// The limits of the control groups, v1 or v2, that this process is in.
#pragma once

#include <stdint.h>

// 0 where there is no limit.
struct container_limits {
    uint64_t memory_bytes;
    uint64_t cpus; // the quota, rounded up
};

// `root` goes in front of /proc and /sys: "" for the real ones.
struct container_limits container_read_limits(const char *root);
