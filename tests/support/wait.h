#pragma once

#include <time.h>

#include "tests/support/failure.h"

// How long anything may take before it counts as hung. Sanitized builds on busy machines are slow.
#define PATIENCE_MS 30000

double clock_ms(clockid_t clock);
// On the monotonic clock.
double now_ms(void);
// Unix time, as events give it.
double unix_ms(void);
void sleep_ms(int milliseconds);

// Polls `condition`, and fails the test if it never holds.
#define WAIT_UNTIL(condition)                                                                      \
    do {                                                                                           \
        double give_up_at = now_ms() + PATIENCE_MS;                                                \
        while (!(condition)) {                                                                     \
            CHECK(now_ms() < give_up_at, "gave up waiting for %s", #condition);                    \
            sleep_ms(3);                                                                           \
        }                                                                                          \
    } while (0)
