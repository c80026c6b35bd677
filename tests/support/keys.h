// Shorthands for the states that tests of keys keep setting up and checking.
#pragma once

#include "tests/support/http.h"

// Stores `value` under the keys PREFIX0 to PREFIX(count - 1), in that order, through /batch/put.
// Neither string is escaped. `ttl` is a duration.
void keys_fill(const struct server *server, const char *prefix, int count, const char *value,
               const char *ttl);
// The same with any members beside the key: "\"value\":\"v\",\"pin\":true". Returns the last reply,
// or the first that is not 200.
const struct reply *keys_fill_with(const struct server *server, const char *prefix, int count,
                                   const char *members);
// Stores a value that must be accepted, and returns its ETag.
const char *keys_store(const struct server *server, const char *path, const char *value);
// Asks with HEAD, which does not count as a read.
bool keys_exist(const struct server *server, const char *path);

// X-TTL is what remains of a countdown from `seconds` that began after `since`, a now_ms().
#define assert_countdown(reply, seconds, since) keys_check_countdown(HERE, reply, seconds, since)
void keys_check_countdown(const char *file, int line, const struct reply *reply, double seconds,
                          double since);
// X-TTL, which must be there.
double keys_seconds_left(const struct reply *reply);
