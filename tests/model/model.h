// Plain arrays that say what the cache should hold.
//
// The cache is free to choose when a lapsed entry goes and, but for exact LRU, which one to evict.
// So entries leave the model only when the listener says so, and each such event must be justified.
#pragma once

#include "tests/unit/fixture.h"

#define KEYS 400
#define JOBS_MAX 1000
#define VALUE_ROOM (128 * KIB)

// Padded with spaces, so that values vary in size and numbers stay numbers.
struct value {
    char start[32];
    size_t length;
};

struct key {
    char name[8];
    bool is_held;   // by the cache: it may have lapsed
    bool is_doomed; // a delete has taken it, or is about to
    bool was_visited;
    struct value value;
    uint64_t stamp, fixed_deadline, idle_ms, used_at, used_in_step;
    bool is_pinned;
    const char *queue; // or ""
    uint64_t lease, lease_deadline;
    // A limiter, as a bucket that fills: its level is in parts of a token.
    bool is_limiter;
    uint64_t level, level_at;
};

struct model_job {
    const struct key *key;
    struct value value;
    const char *queue;
    uint64_t stamp, lapsed_at, ready_at;
    uint32_t attempt;
    bool was_visited;
};

extern struct model {
    struct key keys[KEYS];
    struct model_job jobs[JOBS_MAX];
    size_t size, job_count;
    struct cache_options options;
    size_t value_max;
    struct cache_counts counts;
    uint64_t seed, step;
    bool may_evict;
    const struct key *spared;
    struct purge sweep;
    bool is_sweeping;
    size_t swept;
    unsigned statuses_seen;
    size_t buried, lost_receipts, refreshes;
} model;

// NOLINTBEGIN(bugprone-macro-parentheses): these declare their argument
#define EACH_KEY(each) for (struct key *each = model.keys; (each) < model.keys + KEYS; (each)++)
#define EACH_JOB(job)                                                                              \
    for (struct model_job *job = model.jobs; (job) < model.jobs + model.job_count; (job)++)
// NOLINTEND(bugprone-macro-parentheses)

#define AGREE(condition) ((condition) ? (void)0 : disagree(__FILE__, __LINE__, #condition))
_Noreturn void disagree(const char *file, int line, const char *what);

// ---- model.c

uint64_t draw(uint64_t bound);
void check_status(enum cache_status status, enum cache_status expected);
uint64_t deadline_of(const struct key *key);
uint64_t time_left(const struct key *key);
bool is_live(const struct key *key);
bool is_leased(const struct key *key);
// Jobs included.
size_t pinned_count(void);
struct value value_of(struct text text);
// With a NUL after it.
struct text value_spell(struct value value, char out[VALUE_ROOM]);
bool value_is(struct value value, struct text text);
// The key of an item, which must agree with it in all but its deadline.
struct key *key_of(const struct item *item);
struct model_job *job_of(const struct item *item);
cache_listener hear_removal;

// The operations. Each gets a key that was drawn for it.
typedef void operation(struct key *key);

// ---- writes.c
operation change_key;
// ---- keys.c
operation read_key, ask_for_lease, give_up_lease, purge_prefix, sweep_a_little, walk_prefix,
    expire_all, evict_one, pack_pages, pass_time;
// ---- jobs.c
operation claim_some, settle_one, count_queues, drop_queue;
// ---- records.c
operation compact_records, replay_records;
void keep_records(void);
