// Linking allocator.c replaces malloc and its kin, for shared libraries too, and extent_get, with
// versions that fail when told to. The real work is still done by the C library, or by the
// sanitizer.
#pragma once

#include <stdbool.h>

// Names a file that holds the plan, so that a test can steer another process.
#define ALLOCATION_PLAN_VARIABLE "ALLOCATION_PLAN"

struct allocation_plan {
    _Atomic long countdown; // the allocation that takes it from 1 to 0 fails
    _Atomic bool persists;  // and so does every later one
    _Atomic long failures;
    _Atomic long blocks; // allocated, less freed
};

extern struct allocation_plan *allocation_plan;

static inline void allocation_fail_at(struct allocation_plan *plan, long nth, bool persists)
{
    plan->failures = 0;
    plan->persists = persists;
    plan->countdown = nth;
}

// Returns whether any failed.
static inline bool allocation_stop_failing(struct allocation_plan *plan)
{
    plan->countdown = 0;
    plan->persists = false;
    return plan->failures > 0;
}
