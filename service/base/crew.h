// Threads for chores that are too long for a worker and cannot be cut into slices, such as one call
// into a parser. They are started when first needed.
#pragma once

#include "service/base/waiter.h"

struct crew;

struct chore {
    void (*run)(void *context);
    void *context;
    // For the crew.
    struct link link;
    bool is_done;
};

// NULL without memory.
struct crew *crew_create(size_t most_threads);
// No chore is left. NULL is fine.
void crew_destroy(struct crew *crew);

// If no thread can be had, it runs the chore itself.
void crew_begin(struct crew *crew, struct chore *chore);
// If not, the waiter will be woken.
bool crew_has_done(struct crew *crew, struct chore *chore, struct waiter *waiter);
// Blocks until it is done, for a caller that must free it.
void crew_finish(struct crew *crew, struct chore *chore);
