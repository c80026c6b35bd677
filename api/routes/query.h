// Keys and query parameters, from the text of a URL.
#pragma once

#include "api/http/request.h"

enum parameter {
    PARAMETER_TTL,
    PARAMETER_IDLE,
    PARAMETER_PEEK,
    PARAMETER_RETURN,
    PARAMETER_INCR,
    PARAMETER_LEASE,
    PARAMETER_WAIT,
    PARAMETER_PREFIX,
    PARAMETER_LIMIT,
    PARAMETER_CURSOR,
    PARAMETER_ALL,
    PARAMETER_CAUSE,
    PARAMETER_VALUES,
    PARAMETER_AFTER,
    PARAMETERS,
};

// A set of parameters is a union of these.
#define QUERY(name) (1U << PARAMETER_##name)

#define LIST_LIMIT_MAX 10000
// The names of enum cache_cause.
extern const struct text cause_names[];

// A place in something that lasts for one run of the service: a listing's cursor, an event's id.
struct position {
    uint64_t epoch, number;
};

// Epoch, a dash and number, in hex.
#define POSITION_TEXT_LENGTH 33

struct query {
    unsigned given;
    // Milliseconds (or CACHE_KEEP), a truth, a count, a set of causes, or the prefix's length.
    // 0 when not given.
    uint64_t numbers[PARAMETERS];
    struct position position; // `cursor` or `after`
    char prefix[ENTRY_KEY_MAX];
};

// Reads the parameters in `allowed`, passes over those in `ignored`, and refuses any other. An
// X-TTL header stands for `ttl`. On false the request has its reply.
bool query_read(struct request *request, unsigned allowed, unsigned ignored, struct query *query);

static inline struct text query_prefix(const struct query *query)
{
    return (struct text){query->prefix, query->numbers[PARAMETER_PREFIX]};
}

// These return NULL, or a phrase that completes "... is".
// Decodes once into `out`, which has room for ENTRY_KEY_MAX bytes.
const char *percent_decode(struct text encoded, char *out, struct text *decoded);
const char *key_check(struct text key);
const char *label_check(struct text label);

bool position_parse(struct text text, struct position *position);
void position_write(struct buffer *out, struct position position);
