// Writes the cache's entries to a file in short steps, while the cache goes on changing. The log of
// the same generation holds those changes. A function here that fails sets errno.
#pragma once

#include <stdio.h>

#include "service/cache/cache.h"

struct snapshot {
    struct cache *cache;
    int directory;
    uint64_t generation;
    uint64_t newest_stamp; // entries stamped later are in the log, and are left out
    FILE *file;            // NULL when none is being written
    char *buffer;
    uint64_t cursor; // CACHE_WALK_END once every entry has been written
    uint64_t size, flushed;
};

// The size that one would have now.
uint64_t snapshot_measure(struct cache *cache);

// The first four fields are set. Whatever happens, snapshot_close follows.
bool snapshot_begin(struct snapshot *snapshot);
// Adds 128 KiB. Little more than `lump` waits for the disk, so that the log's syncs stay short.
bool snapshot_step(struct snapshot *snapshot, size_t lump);
bool snapshot_publish(struct snapshot *snapshot);
// Discards it unless it has been published.
void snapshot_close(struct snapshot *snapshot);
