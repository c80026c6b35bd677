// A thread that takes a short step each time that it is woken or due, and otherwise sleeps.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct background;

// Returns the steady time in milliseconds of the next step: 0 for at once, or CLOCK_NEVER.
typedef uint64_t background_step(void *context);

// It begins stopped. `name` has at most 15 characters. NULL, with errno set, when it could not get
// a thread.
struct background *background_create(const char *name, background_step *step, void *context);
// Waits for the step in progress. NULL is fine.
void background_destroy(struct background *background);
// Has it woken whenever the machine's date is set. Call this before it is started.
bool background_watch_date(struct background *background);

// Any thread may call these. A start is followed by a step; a stop waits for the one in progress.
void background_start(struct background *background);
void background_stop(struct background *background);
bool background_is_running(const struct background *background);
// Asks for a step. Never blocks, and is cheap when one has been asked for already.
void background_wake(struct background *background);
