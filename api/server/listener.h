// Opening and closing the listening sockets.
#pragma once

#include "service/config/config.h"

// It starts as zeroes.
struct listeners {
    struct listener {
        int fd; // -1 once it is closed
        struct address address;
    } items[ADDRESSES_MAX];
    size_t count;
};

// Logs why, if it fails. Either way they must be closed, which may be done twice.
bool listeners_open(struct listeners *listeners, const struct config *config);
void listeners_close(struct listeners *listeners);
// Reads only what never changes, so any thread may call it.
void listeners_log(const struct listeners *listeners, bool has_tls);
