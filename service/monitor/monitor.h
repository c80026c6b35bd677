// A monitor removes entries in passes, on a thread of its own or when asked. Users can stop it.
#pragma once

#include "service/base/background.h"
#include "service/cache/hooks.h"

// Starts as all zeroes.
struct monitor_pass {
    size_t evicted;
    uint64_t due_by; // the ttl monitor removes what was due when the pass began
    size_t quota;    // the capacity monitor evicts what the entry limit asked for then
};

struct monitor;

struct monitor_type {
    const char *name;
    // Does a short step of a pass, and returns true while there is more to do. It may run on
    // several threads at once.
    bool (*process)(struct monitor *monitor, struct monitor_pass *pass);
    // Optional. The steady time in milliseconds of the next pass, or CLOCK_NEVER.
    uint64_t (*next_due)(struct monitor *monitor);
    // Optional. Hears of each start and stop.
    void (*set_running)(struct monitor *monitor, bool running);
};

// The first member of each kind of monitor.
struct monitor {
    const struct monitor_type *type;
    struct cache *cache;
    struct background *thread;
    struct monitor_pass pass;  // the thread's
    pthread_mutex_t switching; // keeps starts and stops in order
    _Atomic uint64_t runs;     // the passes that removed something, and those that were asked for
};

// It begins stopped. False, with errno set, when it could not get a thread.
bool monitor_init(struct monitor *monitor, const struct monitor_type *type, struct cache *cache);
// Waits for the step in progress. One that is all zeroes is fine.
void monitor_destroy(struct monitor *monitor);

// Any thread may call these. A start is followed by a pass; a stop waits for the step in progress.
void monitor_set_running(struct monitor *monitor, bool running);
bool monitor_is_running(const struct monitor *monitor);
// One step of a pass on the caller's thread, running or not. True while there is more to do.
bool monitor_process(struct monitor *monitor, struct monitor_pass *pass);
