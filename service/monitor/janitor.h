// Gives memory back to the kernel: extents that have stayed spare, and the pages of a cache that
// has become sparse. It never removes an entry, so users cannot stop it.
#pragma once

#include "service/base/background.h"
#include "service/cache/hooks.h"

struct janitor {
    struct background *thread;
    struct cache *cache;
    bool is_packing;
    // While it waits for a cache that is emptying: moving entries that are about to go is waste.
    uint64_t look_again_at;
    size_t last_bytes;
    unsigned looks;
};

// Call while no other thread uses the cache or any extent. False, with errno set, when it could
// not get a thread.
bool janitor_start(struct janitor *janitor, struct cache *cache);
// The same. One that is all zeroes is fine.
void janitor_destroy(struct janitor *janitor);
