// The overload budget: memory that clients make the process hold beside the cache's own. It covers
// uploads, batch work, replies being sent, removed values that still have readers, leases, and
// connections that have many requests open.
//
// A large share must find room. A small one is always granted, so that small requests always go on,
// and is counted all the same. Each worker adds up its own small shares and publishes the sum
// between turns, so a request that is over within its turn touches nothing that is shared.
#pragma once

#include <stdalign.h>

#include "api/server/server.h"

#define BUDGET_SMALL_SHARE (32 * KIB)

// One request's. It starts as zeroes.
struct share {
    size_t bytes;
};

struct budget {
    size_t limit;
    const struct server_handler *handler;
    struct waitlist waiters; // woken when a large share shrinks

    alignas(CACHE_LINE) _Atomic size_t large_bytes;
    _Atomic size_t small_bytes;
    _Atomic size_t overhead_bytes;
    _Atomic uint64_t wanted_until; // a request has lately found it full
    _Atomic(struct share *) overdrawn_by;
    _Atomic uint64_t refused, dropped;
};

// One worker's.
struct budget_account {
    struct budget *budget;
    size_t small_bytes, published_bytes;
};

void budget_init(struct budget *budget, size_t max_memory, const struct server_handler *handler);
size_t budget_used(const struct budget *budget);
bool budget_may_lease(const struct budget *budget);

// Sets a share, whether or not there is room.
void budget_set(struct budget_account *account, struct share *share, size_t bytes);
// The same if there is room. If not, slow transfers are shed for a while.
bool budget_try(struct budget_account *account, struct share *share, size_t bytes, uint64_t now);
// Call at the end of each turn.
void budget_publish(struct budget_account *account, bool will_sleep);

// Overhead is what a connection holds, beyond the usual, for having many requests open at once.
// `charged` is that connection's count.
void budget_set_overhead(struct budget *budget, size_t *charged, size_t bytes);
bool budget_has_room_for_overhead(const struct budget *budget);

// Whether slow transfers that hold a part of it must go.
bool budget_is_short(const struct budget *budget, uint64_t now);
// Whether there are enough small shares for shedding them to help.
bool budget_has_many_small_shares(const struct budget *budget);
// Whether removed values hold so much that their readers must go now, whatever their pace.
bool budget_is_overrun(const struct budget *budget);
