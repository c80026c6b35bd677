// Query parameters.
#pragma once

#include "api/routes/syntax.h"
#include "api/routes/wishes.h"
#include "api/server/request.h"

enum parameter {
    PARAMETER_TTL = WISH_TTL,
    PARAMETER_EXPIRES = WISH_EXPIRES,
    PARAMETER_IDLE = WISH_IDLE,
    PARAMETER_PIN = WISH_PIN,
    PARAMETER_QUEUE = WISH_QUEUE,
    PARAMETER_PEEK,
    PARAMETER_RETURN,
    PARAMETER_INCR,
    PARAMETER_MIN,
    PARAMETER_MAX,
    PARAMETER_RATE,
    PARAMETER_BURST,
    PARAMETER_COST,
    PARAMETER_LEASE,
    PARAMETER_WAIT,
    PARAMETER_REFRESH,
    PARAMETER_PREFIX,
    PARAMETER_LIMIT,
    PARAMETER_CURSOR,
    PARAMETER_ALL,
    PARAMETER_TIMERS,
    PARAMETER_CAUSE,
    PARAMETER_VALUES,
    PARAMETER_AFTER,
    PARAMETER_LAST_EVENT_ID,
    PARAMETER_MAX_ATTEMPTS,
    PARAMETER_FOR,
    PARAMETERS,
};

// A set of parameters is a union of these.
#define QUERY(name) (1U << PARAMETER_##name)
#define QUERY_WISHES ((1U << WISHES) - 1)

#define LIST_LIMIT_MAX 10000
// The names of enum cache_cause.
extern const struct text cause_names[];

struct given_position {
    uint64_t is_given; // an empty one is as none
    struct position position;
};

// What was not given is 0.
struct query {
    unsigned given;
    struct wishes wishes;
    bool peek, returns_value, all, timers, values;
    int64_t incr, min, max;
    struct given_rate {
        uint64_t count, period_ms;
    } rate;
    uint64_t burst, cost;
    uint64_t lease_ms, wait_ms, refresh_ms, for_ms;
    uint64_t limit, max_attempts, causes;
    struct given_position cursor, after, last_event_id;
    struct given_prefix {
        size_t length;
        char bytes[ITEM_KEY_MAX];
    } prefix;
};

// Reads the parameters in `allowed`, passes over those in `ignored`, and refuses any other. An
// X-TTL header stands for `ttl`. On false the request has its reply.
bool query_read(struct request *request, unsigned allowed, unsigned ignored, struct query *query);
// The name of the first in a set that is not empty.
const char *query_name(unsigned set);

static inline struct text query_prefix(const struct query *query)
{
    return (struct text){query->prefix.bytes, query->prefix.length};
}
