// The settings that a write asks for, whether in a query or in a batch.
#pragma once

#include "service/cache/cache.h"

enum wish {
    WISH_TTL,
    WISH_EXPIRES,
    WISH_IDLE,
    WISH_PIN,
    WISH_QUEUE,
    WISHES,
};

#define WISH(name) (1U << WISH_##name)
#define WISH_ANY_EXPIRY (WISH(TTL) | WISH(EXPIRES) | WISH(IDLE))
// As `ttl`.
#define TTL_KEEP UINT64_MAX

// What was not given is 0.
struct wishes {
    uint64_t ttl_ms, idle_ms;
    int64_t expires_at; // Unix milliseconds
    bool pin;
    char queue[QUEUE_NAME_ROOM]; // empty for none
};

// Why they make no sense together, or NULL. `given` is a union of WISH().
const char *wishes_conflict(const struct wishes *wishes, unsigned given);
// Fills in the change's settings. Those of `kept_unless_given` that were not given are kept.
void wishes_apply(const struct wishes *wishes, unsigned given, uint64_t default_ttl_ms,
                  unsigned kept_unless_given, struct change *change);
