// Assertions that show the exchange when they fail. Those on a reply return it, so they nest.
#pragma once

#include "tests/support/failure.h"
#include "tests/support/http.h"

#define assert_status(reply, status) check_status(HERE, reply, status)
// A well-formed problem document with this status and code.
#define assert_problem(reply, status, code) check_problem(HERE, reply, status, code)
// 200, with exactly this text or these bytes.
#define assert_body(reply, body) check_bytes(HERE, reply, body, SIZE_MAX)
#define assert_bytes(reply, bytes, size) check_bytes(HERE, reply, bytes, size)
// A NULL value means that the header is absent.
#define assert_header(reply, name, value) check_header(HERE, reply, name, value)
#define assert_contains(whole, part) check_contains(HERE, whole, part)
// What the path leads to prints as `expected`. NULL means that it leads nowhere.
#define assert_json(json, path, expected) check_json(HERE, json, path, expected)

const struct reply *check_status(const char *file, int line, const struct reply *reply, int status);
const struct reply *check_problem(const char *file, int line, const struct reply *reply, int status,
                                  const char *code);
const struct reply *check_bytes(const char *file, int line, const struct reply *reply,
                                const void *bytes, size_t size);
const struct reply *check_header(const char *file, int line, const struct reply *reply,
                                 const char *name, const char *value);
void check_contains(const char *file, int line, const char *whole, const char *part);
void check_json(const char *file, int line, const cJSON *json, const char *path,
                const char *expected);
