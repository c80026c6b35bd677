// What the tests of the core share: one cache, a clock that moves only when told to, and
// shorthands. A test frees nothing. Its teardown empties the cache and fails unless every total is
// back at 0.
#pragma once

#include "service/base/clock.h"
#include "service/cache/hooks.h"
#include "service/cache/queue.h"
#include "tests/support/scratch.h"
#include "tests/support/wait.h"

#define TEST(function) cmocka_unit_test_setup_teardown(function, fixture_setup, fixture_teardown)

// Where the clocks stand when a test begins.
#define START_MS 600000000000ULL
#define START_WALL_MS 1800000000000ULL
#define HOUR_MS 3600000ULL

int fixture_setup(void **state);
int fixture_teardown(void **state);

void advance_us(uint64_t microseconds);
void advance_ms(uint64_t milliseconds);
// The same numbers for the same `*seed`, which may start as anything.
uint64_t random_below(uint64_t *seed, uint64_t bound);

extern struct cache *cache;
// OPEN(.max_entries = 3). With no max_memory it has 1 GiB, and so the most shards.
#define OPEN(...) fixture_open((struct cache_options){__VA_ARGS__})
void fixture_open(struct cache_options options);

// What this thread's last APPLY or get gave, with the reference already released.
struct result {
    uint64_t stamp, ttl_ms;
    char value[64];
    bool is_pinned;
    char queue[QUEUE_NAME_ROOM];
    int64_t number;
    uint64_t reset_us, retry_after_us;
};
extern _Thread_local struct result last;

// As `ttl_ms` or `idle_ms`.
#define KEEP UINT64_MAX

struct ask {
    enum cache_action action;
    uint64_t ttl_ms, idle_ms, deadline;
    bool pin, pins_if_room;
    const char *queue;
    unsigned keeps;
    int64_t amount;
    const struct counting *counting; // in place of `amount`
    struct rate rate;
    uint64_t lease;
    const uint64_t *if_stamp; // the key must have it; 0 for an absent key
};

// APPLY("a", "1", CACHE_STORE, .ttl_ms = 5). The value is NULL for an action that takes none.
// It calls again for as long as the cache says CACHE_AGAIN.
#define APPLY(key, value, ...) fixture_apply(key, value, (struct ask){.action = __VA_ARGS__})
enum cache_status fixture_apply(const char *key, const char *value, struct ask ask);

// A store that must succeed.
void put(const char *key, const char *value, uint64_t ttl_ms);
// Puts PREFIX0 to PREFIX(count - 1), in that order.
void fill(const char *prefix, size_t count, const char *value, uint64_t ttl_ms);
// Valid until this thread's next call.
const char *numbered(const char *prefix, size_t number);
// Whether the key is there. Only `get` counts as a use.
bool get(const char *key);
bool peek(const char *key);
size_t count_present(const char *prefix, size_t from, size_t to);
enum cache_status fixture_lease(struct lease *lease);
enum cache_status lease_key(const char *key, uint64_t duration_ms, struct lease *lease);
// Each returns how many entries it removed.
size_t reap(void);
size_t purge(const char *prefix); // timers too
enum cache_status evict(void);
// Moves entries for as long as that gains anything.
void pack(void);

// A waiter whose inbox is the test's.
struct waiter *new_waiter(void);
// Whether it has been woken since this was last asked.
bool was_woken(struct waiter *waiter);

struct job {
    struct receipt receipt;
    uint64_t at;
    char key[32], value[64];
};

// Claims one job, with a lease of 100 ms. False if none is ready.
bool claim_job(const char *queue, struct job *job);
// Acknowledges it, or with a time defers it. False if the receipt is lost.
#define ACKNOWLEDGE UINT64_MAX
bool settle_job(const char *queue, struct receipt receipt, uint64_t defer_ms);
size_t drop_jobs(const char *queue);
// Its name is not kept.
struct queue_figures figures_of(const char *queue);

#define assert_value(key, expected)                                                                \
    CHECK(peek(key) && !strcmp(last.value, expected), "%s is \"%s\"", key, last.value)
#define assert_size(expected) assert_int_equal(cache_usage(cache).size, expected)

// Transcripts, for a test with one thread. Each assertion covers what came since the one before.
// "expired a=1, deleted b=2"
void listen_to_removals(void);
#define assert_heard(expected) assert_string_equal(take_heard(), expected)
const char *take_heard(void);
// "store a, touch a, remove a". While `commits_fail` is set the recorder refuses, and notes
// nothing.
void watch_commits(void);
#define assert_committed(expected) assert_string_equal(take_committed(), expected)
const char *take_committed(void);
extern bool commits_fail;
