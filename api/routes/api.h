// The HTTP API: the routes over the parts of the service.
#pragma once

#include "api/server/server.h"
#include "service/events/history.h"
#include "service/journal/journal.h"
#include "service/monitor/capacity.h"
#include "service/monitor/resident.h"
#include "service/monitor/ttl.h"

#define LEASE_WAITLISTS 64

// main() owns the parts, and fills them in before the server starts.
struct api {
    const struct config *config;
    struct cache *cache;
    struct ttl_monitor ttl;
    struct capacity_monitor capacity;
    struct resident_monitor resident;
    struct history *history;
    struct journal *journal; // NULL without --data-dir
    struct server *server;
    struct traffic *traffic;
    struct waitlist subscribers;
    struct waitlist lease_waiters[LEASE_WAITLISTS]; // by the key's hash
    uint64_t started_ms;
    _Atomic bool is_loaded; // until then, the routes that need the cache answer 503
};

struct server_handler api_handler(struct api *api);

// The request counts of each worker. NULL without memory; give it to free().
struct traffic *traffic_create(size_t workers);
