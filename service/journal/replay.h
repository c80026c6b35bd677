// Applies records to a cache, whose limits may be lower than when they were written.
#pragma once

#include "service/journal/record.h"

struct replay {
    struct cache *cache;
    size_t max_value;
    uint64_t now, wall_now; // one moment on both clocks
    uint64_t newest_stamp;
    bool has_dropped; // entries did not fit, so the files hold more than the cache does
    // A bit for each hash of a key that was touched after it may have been dropped, or NULL.
    uint8_t *missed;
    bool is_second_pass;
};

void replay_begin(struct replay *replay, struct cache *cache, size_t max_memory);
// False without memory.
bool replay_apply(struct replay *replay, const struct record *record);
// Call after the last record. True if all must be applied once more, which brings back the entries
// that were dropped before it was known that they were still in use.
bool replay_again(struct replay *replay);
void replay_end(struct replay *replay);
