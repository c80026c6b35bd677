// The store that lives in this process: a cache, its monitors, its events and perhaps a journal.
#pragma once

#include "service/config/config.h"
#include "service/events/ids.h"
#include "service/monitor/capacity.h"
#include "service/monitor/janitor.h"
#include "service/monitor/ttl.h"
#include "service/store/store.h"

struct embedded {
    struct store store;
    uint64_t epoch;
    bool (*is_cancelled)(void);
    struct cache *cache;
    struct ttl_monitor ttl;
    struct capacity_monitor capacity;
    struct janitor janitor;
    struct history *history;
    struct event_ids event_ids;
    struct journal *journal; // NULL without --data-dir
};

// A long load ends when `is_cancelled` says so. NULL, with the reason logged, when it cannot.
struct store *embedded_open(const struct config *config, bool (*is_cancelled)(void));

// embedded_tasks.c
enum progress embedded_step(struct store *store, struct task *task);
void embedded_end(struct store *store, struct task *task);

static inline struct embedded *embedded_of(const struct store *store)
{
    return CONTAINER_OF(store, struct embedded, store);
}
