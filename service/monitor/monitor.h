// A background thread that sleeps until it is woken or due, then makes a pass. What a pass does is
// up to its `monitor_type`.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct monitor;

// Starts as all zeroes.
struct monitor_pass {
    size_t evicted;
    uint64_t goal; // for `process` to remember what the pass set out to do
};

struct monitor_type {
    const char *name; // of the thread too, so at most 15 characters
    // Does a short step of a pass, and returns true while there is more to do. If the monitor is
    // ever given to monitor_process, this runs on several threads at once.
    bool (*process)(void *context, struct monitor_pass *pass);
    // Optional. The steady time in milliseconds of the next pass, or CLOCK_NEVER.
    uint64_t (*next_due)(void *context);
    // Optional. Hears of each start and stop.
    void (*set_running)(void *context, bool running);
};

// It begins stopped. NULL, with errno set, when it could not get a thread.
struct monitor *monitor_create(const struct monitor_type *type, void *context);
// Waits for the step in progress. NULL is fine.
void monitor_destroy(struct monitor *monitor);

// Any thread may call these. A start is followed by a pass; a stop waits for the step in progress.
void monitor_start(struct monitor *monitor);
void monitor_stop(struct monitor *monitor);
bool monitor_is_running(const struct monitor *monitor);
// Asks for a pass. Never blocks, and is cheap when one has been asked for already.
void monitor_wake(struct monitor *monitor);
// One step of a pass on the caller's thread, running or not. True while there is more to do.
bool monitor_process(struct monitor *monitor, struct monitor_pass *pass);

const char *monitor_name(const struct monitor *monitor);
// The passes that removed something, and those made through monitor_process.
uint64_t monitor_runs(const struct monitor *monitor);
