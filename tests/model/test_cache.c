// Random operations on the cache and on a plain array, which must agree after each one.
//
// The cache is free to choose when a lapsed entry goes and, but for exact LRU, which one to evict.
// So entries leave the model only when the listener says so, and each such event must be justified.
// MODEL_SEED=n tries other sequences.
#include <stdio.h>
#include <stdlib.h>

#include "service/base/units.h"
#include "tests/unit/fixture.h"

#define KEYS 400
#define STEPS 15000

struct key {
    char name[8];
    bool is_held;   // by the cache: it may have lapsed
    bool is_doomed; // the operation in progress deletes it
    bool was_visited;
    char value[32];
    uint64_t stamp, ttl_deadline, idle_ms, used_at, used_in_step;
    uint64_t lease, lease_deadline;
};

static struct {
    struct key keys[KEYS];
    struct cache_options options;
    struct cache_counts counts;
    size_t size;
    uint64_t seed, step;
    bool may_evict;
    const struct key *spared;
    unsigned statuses_seen;
} model;

#define AGREE(condition) ((condition) ? (void)0 : disagree(__LINE__, #condition))

// Exits, because cmocka's jump out of a listener would leave a shard locked.
static _Noreturn void disagree(int line, const char *what)
{
    printf("not ok - %s:%d, step %ju: %s\n", __FILE__, line, (uintmax_t)model.step, what);
    fflush(stdout);
    _Exit(EXIT_FAILURE);
}

static uint64_t draw(uint64_t bound)
{
    return random_below(&model.seed, bound);
}

static uint64_t deadline_of(const struct key *key)
{
    uint64_t by_ttl = key->ttl_deadline ? key->ttl_deadline : CLOCK_NEVER;
    return key->idle_ms ? MIN(by_ttl, key->used_at + key->idle_ms) : by_ttl;
}

static bool is_live(const struct key *key)
{
    return key->is_held && clock_now_ms() < deadline_of(key);
}

static bool is_leased(const struct key *key)
{
    return key->lease && clock_now_ms() < key->lease_deadline;
}

static uint64_t time_left(const struct key *key)
{
    return is_live(key) && deadline_of(key) != CLOCK_NEVER ? deadline_of(key) - clock_now_ms() : 0;
}

static void use(struct key *key)
{
    key->used_at = clock_now_ms();
    key->used_in_step = model.step;
}

static bool has_prefix(const struct key *key, const char *prefix)
{
    return strncmp(key->name, prefix, strlen(prefix)) == 0;
}

// Values are padded with spaces, so that they vary in size and numbers stay numbers.
static struct key *key_of(const struct entry *entry)
{
    uint64_t number = KEYS;
    AGREE(units_parse_unsigned(entry_key(entry), &number) && number < KEYS);
    struct key *key = &model.keys[number];
    AGREE(key->is_held && key->stamp == entry->stamp);
    AGREE(text_equals(text_trim(entry_value(entry)), text_of(key->value)));
    return key;
}

static void check_eviction(const struct key *victim)
{
    AGREE(model.may_evict && victim != model.spared);
    bool is_exact = model.options.max_entries && model.options.policy == CACHE_LRU;
    for (struct key *other = model.keys; other < model.keys + KEYS; other++) {
        AGREE(!other->is_held || is_live(other));
        AGREE(!is_exact || !other->is_held || other->used_in_step >= victim->used_in_step);
    }
}

static void hear(void *context UNUSED, const struct cache_removal *removal)
{
    struct key *key = key_of(removal->entry);
    AGREE((removal->cause == CACHE_EXPIRED) == !is_live(key));
    AGREE(removal->at == (is_live(key) ? clock_now_ms() : deadline_of(key)));
    AGREE((removal->cause == CACHE_DELETED) == key->is_doomed);
    if (removal->cause == CACHE_EVICTED)
        check_eviction(key);
    key->is_held = key->is_doomed = false;
    model.size--;
    model.counts.removals[removal->cause]++;
}

static void check_result(const struct key *key, bool has_value)
{
    AGREE(last.stamp == key->stamp && last.ttl_ms == time_left(key));
    AGREE(!has_value || text_equals(text_trim(text_of(last.value)), text_of(key->value)));
}

static void check_status(enum cache_status status, enum cache_status expected)
{
    AGREE(status == expected);
    model.statuses_seen |= 1U << status;
}

static void read_key(struct key *key)
{
    bool is_use = draw(3), live = is_live(key);
    AGREE((is_use ? get : peek)(key->name) == live);
    *(live ? &model.counts.hits : &model.counts.misses) += is_use;
    if (live && is_use)
        use(key);
    if (live)
        check_result(key, true);
}

static uint64_t draw_duration(bool may_keep)
{
    if (may_keep && draw(3) == 0)
        return CACHE_KEEP;
    return draw(2) ? 0 : 1 + draw(draw(2) ? 20 : 2000);
}

static enum cache_status predict(const struct key *key, const struct cache_change *change,
                                 int64_t *sum)
{
    bool live = is_live(key);
    enum cache_action action = change->action;
    if (change->lease && !(is_leased(key) && change->lease == key->lease))
        return CACHE_LEASE_LOST;
    if (!live && (action == CACHE_REPLACE || action == CACHE_TOUCH || action == CACHE_TAKE))
        return CACHE_NOT_FOUND;
    if (change->precondition && *(uint64_t *)change->context != (live ? key->stamp : 0))
        return CACHE_PRECONDITION_FAILED;
    if (!live && action == CACHE_DELETE)
        return CACHE_NOT_FOUND;
    if (action == CACHE_INCREMENT && live && key->value[0] == 'x')
        return CACHE_NOT_A_NUMBER;
    if (action == CACHE_INCREMENT &&
        __builtin_add_overflow(live ? strtoll(key->value, NULL, 10) : 0, change->amount, sum))
        return CACHE_OVERFLOW;
    return live ? CACHE_OK : CACHE_CREATED;
}

static void note_write(struct key *key, const struct cache_change *change, const char *value)
{
    bool creates = !key->is_held, sets_expiry = creates || change->action != CACHE_INCREMENT;
    if (sets_expiry && change->ttl_ms != CACHE_KEEP)
        key->ttl_deadline = change->ttl_ms ? clock_now_ms() + change->ttl_ms : 0;
    if (sets_expiry && change->idle_ms != CACHE_KEEP)
        key->idle_ms = change->idle_ms;
    if (change->action != CACHE_TOUCH) {
        AGREE(last.stamp > key->stamp);
        key->stamp = last.stamp;
        snprintf(key->value, sizeof key->value, "%s", value);
        model.counts.puts++;
    }
    key->is_held = true;
    model.size += creates;
    use(key);
    check_result(key, change->action == CACHE_INCREMENT);
}

static void change_key(struct key *key)
{
    enum cache_action action = draw(2) ? CACHE_STORE : (enum cache_action)draw(CACHE_TAKE + 1);
    bool may_keep = action == CACHE_REPLACE || action == CACHE_TOUCH;
    bool deletes = action == CACHE_DELETE || action == CACHE_TAKE;
    uint64_t wanted_stamp = draw(2) ? key->stamp : 0;
    struct cache_change change = {.action = action, .context = &wanted_stamp};
    change.ttl_ms = draw_duration(may_keep);
    change.idle_ms = draw(2) ? 0 : draw_duration(may_keep);
    change.amount = draw(10) ? (int64_t)draw(21) - 10 : INT64_MAX;
    change.lease = draw(is_leased(key) ? 2 : 20) ? 0 : key->lease;
    change.precondition = draw(4) ? NULL : stamp_is;

    char value[32], padded[2048];
    int64_t sum = 0;
    enum cache_status expected = predict(key, &change, &sum);
    if (action == CACHE_INCREMENT)
        snprintf(value, sizeof value, "%jd", (intmax_t)sum);
    else
        snprintf(value, sizeof value, "%s%ju", draw(3) ? "x" : "", (uintmax_t)model.step);
    snprintf(padded, sizeof padded, "%-*s", (int)draw(value[0] == 'x' ? 2000 : 200), value);

    bool succeeds = expected == CACHE_OK || expected == CACHE_CREATED;
    uint64_t left = time_left(key);
    key->is_doomed = succeeds && deletes;
    model.spared = key;
    model.may_evict =
        model.options.max_entries
            ? expected == CACHE_CREATED && model.size == model.options.max_entries
            : succeeds && cache_usage(cache).bytes + 16 * KIB > cache_usage(cache).ceiling;
    check_status(fixture_apply(key->name, action <= CACHE_REPLACE ? padded : NULL, change),
                 expected);

    if (succeeds && !deletes)
        note_write(key, &change, value);
    if (succeeds && action == CACHE_TAKE)
        AGREE(last.ttl_ms == left &&
              text_equals(text_trim(text_of(last.value)), text_of(key->value)));
    if (succeeds || (deletes && expected == CACHE_NOT_FOUND))
        key->lease_deadline = 0;
    model.counts.hits += action == CACHE_TAKE && succeeds;
    model.counts.misses += action == CACHE_TAKE && expected == CACHE_NOT_FOUND;
}

static void ask_for_lease(struct key *key)
{
    uint64_t duration_ms = draw(200);
    enum cache_status if_free = duration_ms ? CACHE_LEASE_GRANTED : CACHE_NOT_FOUND;
    enum cache_status expected = is_live(key)     ? CACHE_OK
                                 : is_leased(key) ? CACHE_LEASE_BUSY
                                                  : if_free;
    struct cache_lease lease;
    check_status(lease_key(key->name, duration_ms, &lease), expected);
    if (expected == CACHE_OK) {
        model.counts.hits++;
        use(key);
        check_result(key, true);
    } else if (expected == CACHE_LEASE_GRANTED) {
        AGREE(lease.token > key->lease);
        key->lease = lease.token;
        key->lease_deadline = clock_now_ms() + duration_ms;
        model.counts.misses++;
    }
    AGREE(!is_leased(key) || lease.deadline == key->lease_deadline);
}

static void give_up_lease(struct key *key)
{
    check_status(cache_give_up_lease(cache, text_of(key->name), key->lease),
                 is_leased(key) ? CACHE_OK : CACHE_LEASE_LOST);
    key->lease_deadline = 0;
}

static void purge_prefix(struct key *prefix)
{
    size_t live = 0;
    for (struct key *key = model.keys; key < model.keys + KEYS; key++) {
        if (has_prefix(key, prefix->name)) {
            live += key->is_doomed = is_live(key);
            key->lease_deadline = 0;
        }
    }
    AGREE(purge(prefix->name) == live);
}

static bool visit(void *context UNUSED, struct entry *entry, const struct cache_expiry *expiry,
                  uint64_t ttl_ms)
{
    if (draw(10) == 0)
        return false;
    struct key *key = key_of(entry);
    AGREE(!key->was_visited && ttl_ms == time_left(key));
    AGREE(expiry->ttl_deadline == key->ttl_deadline && expiry->idle_ms == key->idle_ms);
    return key->was_visited = true;
}

static void walk_prefix(struct key *chosen)
{
    const char *prefix = draw(2) ? chosen->name : "";
    for (uint64_t cursor = CACHE_WALK_START; cursor != CACHE_WALK_END;)
        cache_walk(cache, &cursor, text_of(prefix), visit, NULL);
    for (struct key *key = model.keys; key < model.keys + KEYS; key++) {
        AGREE(key->was_visited == (key->is_held && has_prefix(key, prefix)));
        key->was_visited = false;
    }
}

static void expire_all(struct key *chosen UNUSED)
{
    reap();
    uint64_t earliest = CLOCK_NEVER, leases = 0;
    for (struct key *key = model.keys; key < model.keys + KEYS; key++) {
        AGREE(key->is_held == is_live(key));
        earliest = MIN(earliest, key->is_held ? deadline_of(key) : CLOCK_NEVER);
        earliest = MIN(earliest, is_leased(key) ? key->lease_deadline : CLOCK_NEVER);
        leases += is_leased(key);
    }
    AGREE(cache_watch_deadline(cache) == earliest);
    struct cache_counts counts = cache_counts(cache);
    model.counts.leases = leases;
    AGREE(memcmp(&counts, &model.counts, sizeof counts) == 0);
}

static void evict_one(struct key *chosen UNUSED)
{
    size_t size = model.size;
    model.may_evict = true;
    check_status(cache_evict(cache), size ? CACHE_OK : CACHE_NOT_FOUND);
    AGREE(model.size == size - (size > 0));
}

static void pass_time(struct key *chosen UNUSED)
{
    advance_ms(1 + draw(draw(50) ? 3 : 500));
}

static void take_step(void)
{
    static const struct {
        void (*operation)(struct key *);
        unsigned percent;
    } mix[] = {{change_key, 48}, {read_key, 22},     {ask_for_lease, 10},
               {pass_time, 10},  {give_up_lease, 3}, {expire_all, 3},
               {evict_one, 2},   {purge_prefix, 1},  {walk_prefix, 1}};
    size_t chosen = 0;
    for (uint64_t roll = draw(100); roll >= mix[chosen].percent; chosen++)
        roll -= mix[chosen].percent;
    struct key *key = &model.keys[draw(draw(2) ? KEYS : 20)];
    model.may_evict = false;
    model.spared = NULL;
    mix[chosen].operation(key);

    struct cache_usage usage = cache_usage(cache);
    AGREE(!key->is_doomed && usage.size == model.size && usage.bytes <= usage.ceiling);
    AGREE(!model.options.max_entries || model.size <= model.options.max_entries);
}

static void run_model(struct cache_options options, size_t ceiling)
{
    const char *seed = getenv("MODEL_SEED");
    memset(&model, 0, sizeof model);
    model.options = options;
    model.seed = seed ? strtoull(seed, NULL, 10) : 1;
    for (struct key *key = model.keys; key < model.keys + KEYS; key++)
        snprintf(key->name, sizeof key->name, "%hu", (unsigned short)(key - model.keys));
    fixture_open(options);
    cache_set_ceiling(cache, ceiling);
    cache_add_listener(cache, hear, NULL);
    for (model.step = 1; model.step <= STEPS; model.step++)
        take_step();
    expire_all(NULL);
    purge_prefix(&(struct key){.name = ""});

    // A run that never met some outcome would prove nothing about it.
    assert_int_equal(model.statuses_seen, (1U << CACHE_NO_MEMORY) - 1);
    for (int cause = 0; cause < CACHE_CAUSES; cause++)
        assert_true(model.counts.removals[cause] > 0);
}

static void many_shards_with_room_to_spare(void **state UNUSED)
{
    run_model((struct cache_options){0}, SIZE_MAX);
}

static void exact_lru_at_the_entry_limit(void **state UNUSED)
{
    run_model((struct cache_options){.max_entries = 60}, SIZE_MAX);
}

static void s3fifo_at_the_entry_limit(void **state UNUSED)
{
    run_model((struct cache_options){.max_entries = 60, .policy = CACHE_S3FIFO}, SIZE_MAX);
}

static void four_shards_of_lru_at_the_memory_limit(void **state UNUSED)
{
    run_model((struct cache_options){.max_memory = 4 * MIB}, 128 * KIB);
}

static void four_shards_of_s3fifo_at_the_memory_limit(void **state UNUSED)
{
    run_model((struct cache_options){.max_memory = 4 * MIB, .policy = CACHE_S3FIFO}, 128 * KIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(many_shards_with_room_to_spare),
        TEST(exact_lru_at_the_entry_limit),
        TEST(s3fifo_at_the_entry_limit),
        TEST(four_shards_of_lru_at_the_memory_limit),
        TEST(four_shards_of_s3fifo_at_the_memory_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
