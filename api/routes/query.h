// Query parameters.
#pragma once

#include "api/routes/syntax.h"
#include "api/server/request.h"
#include "service/cache/entry.h"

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
