// Which of a worker's connections and transfers must go, and when. A library's own timeout is not
// used, since any byte resets it: a client that sent one a second would never be cut off.
#pragma once

#include "api/server/exchange.h"

// At the connection limit, one that has been idle this long is dropped before a slow transfer is.
#define IDLE_BEFORE_SLOW_MS 1000

// Each of these returns the steady time at which it will have more to do, or CLOCK_NEVER.
uint64_t deadlines_sweep_connections(struct connections *connections, uint64_t idle_ms);
uint64_t deadlines_sweep_transfers(struct exchanges *exchanges);

// Cuts off the downloads that keep removed values in memory: the slow ones, or else all of them.
void deadlines_shed_readers(struct exchanges *exchanges);
// Drops the connection that will be missed least.
void deadlines_make_way(struct connections *connections, struct exchanges *exchanges);
