// Keeps the promise that --max-memory makes about the whole process.
//
// The cache counts its bytes exactly, but a page stays resident while one small entry lives on it.
// So this watches RSS as data is written. Near the promised line it returns free pages, and if that
// is not enough it evicts and lowers the cache's ceiling until the pages have emptied. It also
// returns free pages once much has left.
#pragma once

#include <pthread.h>

#include "service/cache/cache.h"
#include "service/monitor/monitor.h"

// The memory that is not the cache's and must not cost it entries: connections, uploads, events.
typedef size_t resident_allowance(void *context);

struct resident_monitor {
    struct monitor *monitor; // the holder destroys it once the cache is quiet
    struct cache *cache;
    size_t max_memory;
    resident_allowance *allowance;
    void *context;
    bool is_measurable;
    pthread_mutex_t shrinking;
    _Atomic size_t peak_in_use; // since pages were last returned
    // The monitor's thread alone uses these, to wait until memory has stopped falling.
    uint64_t look_again_at;
    size_t last_in_use;
};

// Hooks it into the cache, stopped. False, with errno set, when it could not get a thread.
bool resident_monitor_init(struct resident_monitor *resident, struct cache *cache,
                           size_t max_memory, resident_allowance *allowance, void *context);
// Says that memory may have been freed. Cheap, and for any thread.
void resident_monitor_note_release(struct resident_monitor *resident);
