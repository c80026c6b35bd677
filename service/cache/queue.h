// Queues. A timer that lapses becomes a job in its queue, until a worker acknowledges it.
#pragma once

#include "service/cache/cache.h"

#define QUEUES_MAX 1000

struct queue;

// Starts as zeroes but for the request.
struct claim {
    const char *name; // of the queue
    size_t limit;
    size_t max_bytes; // it stops once the values take this much
    uint64_t lease_ms;
    uint32_t max_attempts; // 0 for any number
    struct text prefix;    // it stops at a job whose key lacks this

    struct buffer jobs; // an array of items, each with a reference that the caller releases
    size_t count, bytes;
    struct queue *queue; // while it waits
};

// CACHE_OK with at least one job. CACHE_NOT_FOUND when none is ready: `waiter`, if given, is then
// woken for one. A job wakes one waiter. CACHE_FOREIGN_JOB when the first lacks the prefix.
enum cache_status cache_claim(struct cache *cache, struct claim *claim, struct waiter *waiter);
// Follows every claim, once its waiter has been reset. The jobs stay the caller's.
void cache_end_claim(struct cache *cache, struct claim *claim);

static inline struct item *claim_jobs(const struct claim *claim)
{
    return (struct item *)claim->jobs.data;
}

struct receipt {
    uint64_t id;
    uint32_t attempt;
    bool is_lost; // the answer: no such job, or it has been claimed again
};

// Starts as zeroes but for the request.
struct settlement {
    const char *name;
    struct receipt *receipts;
    size_t count;
    bool defers; // else it acknowledges
    uint64_t defer_ms;
    struct text prefix; // the receipt of a job whose key lacks this is lost

    size_t done, lost;
};

enum cache_status cache_settle(struct cache *cache, struct settlement *settlement,
                               struct waiter *waiter);

// Starts as zeroes but for the request.
struct dropping {
    const char *name;
    struct text prefix; // jobs whose keys lack this stay

    size_t deleted;
    uint64_t position;
};

// One step of dropping the queue's jobs. Its timers stay.
enum cache_status cache_drop_jobs(struct cache *cache, struct dropping *dropping,
                                  struct waiter *waiter);

struct queue_figures {
    const char *name;
    size_t scheduled, ready, claimed; // a job that was deferred counts as claimed
    uint64_t oldest_ready_ms;
};

// Runs under a lock, and must not call the cache.
typedef void queue_visitor(void *context, const struct queue_figures *figures);

// Shows the queues that have a timer or a job, in order of name. Given a name, it shows that one,
// whatever it has.
void cache_each_queue(struct cache *cache, const char *name, queue_visitor *visit, void *context);
