// What the tests of the core share: one cache, a clock that moves only when told to, and
// shorthands. A test frees nothing. Its teardown empties the cache and fails unless every total is
// back at 0.
#pragma once

#include "service/base/clock.h"
#include "service/cache/cache.h"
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
};
extern _Thread_local struct result last;

// APPLY("a", "1", CACHE_STORE, .ttl_ms = 5). The value is NULL for an action that takes none.
#define APPLY(key, value, ...)                                                                     \
    fixture_apply(key, value, (struct cache_change){.action = __VA_ARGS__})
enum cache_status fixture_apply(const char *key, const char *value, struct cache_change change);
// A precondition that holds when the stamp is *(uint64_t *)expected.
bool stamp_is(void *expected, uint64_t stamp);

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
enum cache_status lease_key(const char *key, uint64_t duration_ms, struct cache_lease *lease);
// Each returns how many entries it removed.
size_t reap(void);
size_t purge(const char *prefix);

#define assert_value(key, expected)                                                                \
    CHECK(peek(key) && !strcmp(last.value, expected), "%s is \"%s\"", key, last.value)
#define assert_size(expected) assert_int_equal(cache_usage(cache).size, expected)

// Transcripts, for a test with one thread. Each assertion covers what came since the one before.
// "expired a=1, deleted b=2"
void listen_to_removals(void);
#define assert_heard(expected) assert_string_equal(take_heard(), expected)
const char *take_heard(void);
// "store a, touch a, remove a". While `commits_fail` is set the hook refuses, and notes nothing.
void watch_commits(void);
#define assert_committed(expected) assert_string_equal(take_committed(), expected)
const char *take_committed(void);
extern bool commits_fail;
