// From the JSON of a batch to checked keys, changes or receipts. A batch is whole, or it is
// refused.
#pragma once

#include "api/json/arena.h"
#include "api/server/problem.h"
#include "service/cache/queue.h"
#include "service/config/config.h"

#define BATCH_KEYS_MAX 10000
#define BATCH_BYTES_MAX (16 * MIB)

enum batch_kind {
    BATCH_GET,      // {"keys":[…]} gives `texts` and room for `items`
    BATCH_DELETE,   // the same gives `changes`
    BATCH_PUT,      // {"entries":[…]} gives `changes`
    BATCH_RECEIPTS, // {"receipts":[…]} gives `texts` and `receipts`
};

// All zeroes is one that has been freed.
struct batch_body {
    struct json_arena arena; // holds all that the rest points to
    size_t count;
    struct text *texts;
    struct item *items;
    struct change *changes;
    struct receipt *receipts;
    // When it was refused.
    enum problem problem;
    char detail[384];
};

// About the most memory that reading so many bytes takes, beside them.
size_t batch_body_cost(enum batch_kind kind, size_t length);
// `json` has a NUL after it. Whatever this returns, batch_body_free follows.
bool batch_body_read(struct batch_body *body, enum batch_kind kind, struct text json,
                     const struct config *config);
void batch_body_free(struct batch_body *body);
