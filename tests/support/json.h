// Looking into JSON by a dotted path: "monitors.ttl.runs", "entries.0.key", or "" for the whole.
#pragma once

#include "tests/support/server.h"

#include <cJSON.h>

// NULL unless all of the text is JSON.
const cJSON *json_parse(const char *source);
const char *json_print(const cJSON *json);
// NULL if there is no such thing.
const cJSON *json_at(const cJSON *json, const char *path);

// These fail the test if the path leads to nothing, or to another type.
double json_number(const cJSON *json, const char *path);
const char *json_string(const cJSON *json, const char *path);
// A number from a fresh GET /stats.
long long stats_number(const struct server *server, const char *path);
