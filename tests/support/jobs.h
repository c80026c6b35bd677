// Shorthands for timers, and for the jobs that they become.
#pragma once

#include "tests/support/http.h"

// Stores that many timers whose time has passed, and waits until the queue has them all ready.
void jobs_make(const struct server *server, const char *queue, const char *prefix, int count);
// The array of jobs that a claim with this query gets. It must be answered 200.
const cJSON *jobs_claim(const struct server *server, const char *queue, const char *query);
// The one job that it gets.
const cJSON *jobs_claim_one(const struct server *server, const char *queue, const char *query);
// The body that acknowledges or defers a job, or an array of them.
const char *jobs_receipts(const cJSON *jobs);
// Acknowledges them. None may be lost.
void jobs_acknowledge(const struct server *server, const char *queue, const cJSON *jobs);
// "scheduled", "ready" or "claimed", from a fresh GET.
int jobs_count(const struct server *server, const char *queue, const char *state);
