// From the JSON of a batch to checked keys and entries. A batch is whole, or it is refused.
#pragma once

#include "api/json/arena.h"
#include "api/server/problem.h"
#include "service/base/macros.h"
#include "service/cache/entry.h"
#include "service/config/config.h"

#define BATCH_KEYS_MAX 10000
#define BATCH_BYTES_MAX (16 * MIB)

struct batch_entry {
    struct text value;
    struct labels labels;
    uint64_t ttl_ms, idle_ms;
};

struct batch_body {
    struct json_arena arena; // holds all that the rest points to
    size_t count;
    struct text *keys;
    struct batch_entry *entries; // one for each key, when entries were read
    // When it was refused.
    enum problem problem;
    char detail[384];
};

// `json` has a NUL after it. Whatever these return, the thread's next use of JSON must come after
// batch_body_free.
bool batch_body_read_keys(struct batch_body *body, struct text json);
bool batch_body_read_entries(struct batch_body *body, struct text json,
                             const struct config *config);
void batch_body_free(struct batch_body *body);
