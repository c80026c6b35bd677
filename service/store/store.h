// All that routes may ask of the data.
//
// Whatever is asked is a task. Its owner fills in the request, calls store_step until that says
// TASK_DONE, reads the answer, and last calls store_end. Texts in the answer live until then. No
// step blocks or runs for long. A task may be ended before its first step.
#pragma once

#include "service/base/histogram.h"
#include "service/cache/queue.h"
#include "service/events/history.h"
#include "service/journal/journal.h"
#include "service/monitor/monitor.h"

// A listing's cursor, or an event's id. The store tells those of another run or store apart, and
// sees to it that one says nothing about keys outside the prefix that it was given for.
struct position {
    uint64_t epoch, number;
};

struct reading {
    const struct text *keys;
    struct item *items; // one for each key, with a stamp of 0 if it is absent
    size_t count;
    bool is_use;
    size_t max_bytes; // it stops once the keys and values found take more

    size_t done, bytes;
};

// It stops at the first change that fails. Deleting an absent key is no failure.
struct writing {
    struct change *changes;
    size_t count;

    size_t done, applied;
    struct cache_outcome outcome; // of the last one tried
};

struct leasing {
    struct lease lease;
    struct item item;
};

struct giving_up {
    struct text key;
    uint64_t token;
};

struct listing {
    struct text prefix;
    size_t limit;
    size_t max_key_bytes; // it stops before the keys shown could take more
    cache_visitor *visit;
    void *context;
    bool resumes;
    struct position cursor; // if it `resumes`; afterwards, if it `has_more`

    size_t count, key_bytes;
    bool has_more;
};

struct queue_listing {
    const char *name; // or NULL for all
    queue_visitor *visit;
    void *context;
};

// It is never finished. It is TASK_DONE when it has opened, and at each gap.
struct following {
    struct filter filter;
    event_visitor *visit;
    void *context;
    bool resumes;
    struct position position; // from where, if it `resumes`; then always what to resume from

    bool is_open;
    struct subscription subscription;
};

enum monitor_name {
    MONITOR_TTL,
    MONITOR_CAPACITY,
    MONITORS,
};

struct monitoring {
    enum monitor_name name;
    enum monitor_order {
        MONITOR_START,
        MONITOR_STOP,
        MONITOR_RUN,
    } order;
    struct monitor_pass pass;
};

struct store_figures {
    struct cache_usage usage;
    struct cache_counts counts;
    struct history_usage events;
    size_t queue_count;
    struct queue_figures queues; // added up, with the oldest of all
    struct {
        bool is_running;
        uint64_t runs;
    } monitors[MONITORS];
    const struct histogram *lag;
    bool is_loading, has_journal;
    struct journal_usage journal;
};

enum task_kind {
    TASK_READ,
    TASK_WRITE,
    TASK_LEASE,
    TASK_GIVE_UP,
    TASK_LIST,
    TASK_PURGE,
    TASK_CLAIM,
    TASK_SETTLE,
    TASK_DROP_JOBS,
    TASK_LIST_QUEUES,
    TASK_FOLLOW,
    TASK_MONITOR,
    TASK_FIGURES,
    TASK_KINDS,
};

enum progress {
    TASK_DONE,
    TASK_GOES_ON, // at once, or in a later slice
    TASK_AWAITS,  // its waiter, or `wake_at`; it must be finished even if nobody wants the answer
    TASK_WAITS,   // the same, but for another client, so it may be ended at any time
};

// The member for its kind starts as zeroes, but for the request.
struct task {
    enum task_kind kind;
    struct waiter *waiter; // reset before each step, and before the end
    unsigned worker;
    uint64_t waits_until; // how long a lease or a claim may wait for other clients

    enum cache_status status; // once it is done
    uint64_t wake_at;
    // For the store. They start as zeroes.
    enum commitment {
        COMMIT_NOT,
        COMMIT_IF_PROMPT, // it waits for its records, but not for a slow disk
        COMMIT_IF_ABLE,   // nor for one that has failed
        COMMIT_OR_FAIL,
    } commitment;
    uint64_t mark;

    union {
        struct reading reading;
        struct writing writing;
        struct leasing leasing;
        struct giving_up giving_up;
        struct listing listing;
        struct purge purge;
        struct claim claim;
        struct settlement settlement;
        struct dropping dropping;
        struct queue_listing queue_listing;
        struct following following;
        struct monitoring monitoring;
        struct store_figures figures;
    };
};

struct store;

struct store_type {
    enum progress (*step)(struct store *store, struct task *task);
    void (*end)(struct store *store, struct task *task);

    // Hints and figures for the server, which asks often.
    void (*prefetch)(struct store *store, const struct text *keys, size_t count);
    // The worker has stepped all the tasks that it can for now.
    void (*flush)(struct store *store, unsigned worker);
    struct cache_usage (*usage)(const struct store *store);
    // Whether the item's texts are in memory only because its task is.
    bool (*is_removed)(const struct store *store, const struct item *item);

    // For main(), in this order. Until `load` has succeeded, only TASK_FIGURES may be asked.
    enum load_status (*load)(struct store *store);
    // Before the server stops, and after it.
    void (*begin_stop)(struct store *store);
    void (*stop)(struct store *store);
    void (*destroy)(struct store *store);
};

struct store {
    const struct store_type *type;
    _Atomic bool is_loaded;
};

static inline enum progress store_step(struct store *store, struct task *task)
{
    return store->type->step(store, task);
}

static inline void store_end(struct store *store, struct task *task)
{
    store->type->end(store, task);
}
