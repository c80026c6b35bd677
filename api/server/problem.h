// Every error that the API gives: its name here, its status, and the stable code that clients see.
#pragma once

#define EACH_PROBLEM(X)                                                                            \
    X(BAD_KEY, 400, "bad_key")                                                                     \
    X(BAD_DURATION, 400, "bad_duration")                                                           \
    X(BAD_PARAMETER, 400, "bad_parameter")                                                         \
    X(UNKNOWN_PARAMETER, 400, "unknown_parameter")                                                 \
    X(BAD_HEADER, 400, "bad_header")                                                               \
    X(BAD_FRAMING, 400, "bad_framing")                                                             \
    X(BAD_JSON, 400, "bad_json")                                                                   \
    X(BAD_BATCH, 400, "bad_batch")                                                                 \
    X(MISSING_BODY, 400, "missing_body")                                                           \
    X(UNAUTHORIZED, 401, "unauthorized")                                                           \
    X(READ_ONLY, 403, "read_only")                                                                 \
    X(OUT_OF_SCOPE, 403, "out_of_scope")                                                           \
    X(FORBIDDEN_HOST, 403, "forbidden_host")                                                       \
    X(FORBIDDEN_ORIGIN, 403, "forbidden_origin")                                                   \
    X(NOT_FOUND, 404, "not_found")                                                                 \
    X(NO_ROUTE, 404, "no_route")                                                                   \
    X(METHOD_NOT_ALLOWED, 405, "method_not_allowed")                                               \
    X(NOT_A_NUMBER, 409, "not_a_number")                                                           \
    X(OVERFLOW, 409, "overflow")                                                                   \
    X(OUT_OF_RANGE, 409, "out_of_range")                                                           \
    X(NOT_A_LIMITER, 409, "not_a_limiter")                                                         \
    X(PRECONDITION_FAILED, 412, "precondition_failed")                                             \
    X(LEASE_LOST, 412, "lease_lost")                                                               \
    X(VALUE_TOO_LARGE, 413, "value_too_large")                                                     \
    X(BATCH_TOO_LARGE, 413, "batch_too_large")                                                     \
    X(BAD_RANGE, 416, "range_not_satisfiable")                                                     \
    X(RATE_LIMITED, 429, "rate_limited")                                                           \
    X(HEAD_TOO_LARGE, 431, "head_too_large")                                                       \
    X(LOADING, 503, "loading")                                                                     \
    X(STOPPING, 503, "stopping")                                                                   \
    X(OVERLOADED, 503, "overloaded")                                                               \
    X(WAIT_TIMEOUT, 503, "wait_timeout")                                                           \
    X(OUT_OF_MEMORY, 503, "out_of_memory")                                                         \
    X(NO_ROOM, 507, "no_room")                                                                     \
    X(STORAGE_FAILED, 507, "storage_failed")                                                       \
    X(NOT_DURABLE, 507, "not_durable")

enum problem {
#define PROBLEM_NAME(name, status, code) PROBLEM_##name,
    EACH_PROBLEM(PROBLEM_NAME)
#undef PROBLEM_NAME
};
