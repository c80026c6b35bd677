// Applies records to a cache, whose limits may be lower than when they were written.
#pragma once

#include "service/journal/format.h"
#include "service/journal/load.h"

struct replay {
    struct cache *cache;
    struct loaded *loaded; // takes its findings
    size_t max_value;
    uint64_t now;
    enum record_kind kind_in_hand;

    // A record whose value is still coming, in parts.
    struct {
        size_t missing;
        struct decoded decoded;
        char texts[ITEM_KEY_MAX + 2 * ITEM_LABEL_MAX];
        bool is_dropped; // it will only remove the value before it
        struct buffer value;
    } partial;

    // A bit for each hash of a key that was touched after it may have been dropped, or NULL.
    uint8_t *missed;
    bool is_second_pass;
    uint64_t count, last_purge; // records are counted from 1 in each pass
};

void replay_begin(struct replay *replay, struct cache *cache, size_t max_memory,
                  struct loaded *loaded);
// False without memory. It changes `decoded`.
bool replay_apply(struct replay *replay, struct decoded *decoded);
// Call after the last record. True if all must be applied once more, which brings back the entries
// that were dropped before it was known that they were still in use.
bool replay_again(struct replay *replay);
void replay_end(struct replay *replay);
