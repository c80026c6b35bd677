// The HTTP API: the routes, over a store.
#pragma once

#include "api/access/gate.h"
#include "api/server/server.h"
#include "service/base/crew.h"
#include "service/store/store.h"

// main() owns the parts, and fills them in before the server starts.
struct api {
    const struct config *config;
    struct gate *gate; // NULL when there are no tokens
    struct store *store;
    struct server *server;
    struct crew *crew;
    struct traffic *traffic;
    uint64_t started_ms;
};

struct server_handler api_handler(struct api *api);

// The request counts of each worker. NULL without memory; give it to free().
struct traffic *traffic_create(size_t workers);
