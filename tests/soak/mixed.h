// The clients of the mixed load. Each runs on a thread of its own until `ends_at`.
#pragma once

#include "tests/support/support.h"

#define MIXED_LONGEST_TTL_MS 20000

struct mixed {
    const struct server *server;
    double started_at, ends_at;
    double cycle_ms; // value sizes go round once in this time

    // What the clients saw, to set against /stats.
    _Atomic long long hits, misses, puts, created, deletes;
    _Atomic long long events, gaps, hang_ups;
    _Atomic long long wrong;  // values, and entries served past their deadline
    _Atomic long long failed; // requests with no answer, or a status that has no reason
};

// Writes, reads and deletes keys of its own, and knows what each must hold.
void mixed_use_keys(struct mixed *mixed, int client);
// Stores bursts of entries that lapse together.
void mixed_expire_masses(struct mixed *mixed);
// Hangs up in the middle of heads, uploads, streams and walks.
void mixed_hang_up(struct mixed *mixed);
// Follows /events, resuming now and then, until mixed_end_listening.
void mixed_listen(struct mixed *mixed);
void mixed_end_listening(struct mixed *mixed);
