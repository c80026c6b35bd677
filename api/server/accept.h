// The first worker accepts every connection, and hands it to the worker that has the fewest. At the
// limit it goes instead to the worker that has the best one to drop.
#pragma once

#include "api/server/listener.h"
#include "api/server/worker.h"

struct acceptor {
    struct crew *crew;
    struct listeners listeners;
    struct door {
        struct watch watch;
        struct acceptor *acceptor;
        bool is_unix_socket;
    } doors[ADDRESSES_MAX]; // one for each listener
    struct watch stop;      // an eventfd
    struct timer pause_ends;
    uint64_t warn_again_at;
};

// Call before the workers start. Logs why, if it fails. Either way it must be closed.
bool acceptor_open(struct acceptor *acceptor, struct crew *crew);
// Has the first worker take the last connections, close the listeners and tell the crew.
void acceptor_stop(struct acceptor *acceptor);
void acceptor_close(struct acceptor *acceptor);
