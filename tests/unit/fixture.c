#include "tests/unit/fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

#include "service/base/buffer.h"

struct cache *cache;
_Thread_local struct result last;
bool commits_fail;

static struct buffer heard, committed;

int fixture_setup(void **state UNUSED)
{
    clock_set(START_MS * 1000, START_WALL_MS * 1000);
    return 0;
}

int fixture_teardown(void **state UNUSED)
{
    commits_fail = false;
    struct cache_usage left = {0};
    if (cache) {
        purge("");
        left = cache_usage(cache);
    }
    scratch_clear();
    cache = NULL;
    buffer_free(&heard);
    buffer_free(&committed);
    if (!left.size && !left.bytes && !left.pinned_bytes && !left.lease_bytes)
        return 0;
    print_error("an empty cache counts %zu entries, %zu bytes, %zu pinned, %zu of leases\n",
                left.size, left.bytes, left.pinned_bytes, left.lease_bytes);
    return -1;
}

void advance_us(uint64_t microseconds)
{
    clock_set(clock_now_us() + microseconds, clock_wall_us() + microseconds);
}

void advance_ms(uint64_t milliseconds)
{
    advance_us(milliseconds * 1000);
}

uint64_t random_below(uint64_t *seed, uint64_t bound)
{
    *seed = XXH3_64bits(seed, sizeof *seed);
    return *seed % bound;
}

static void destroy(void *opened)
{
    cache_destroy(opened);
}

void fixture_open(struct cache_options options)
{
    options.max_memory = options.max_memory ? options.max_memory : GIB;
    cache = cache_create(&options);
    assert_non_null(cache);
    scratch_keep(cache, destroy);
}

static void keep_result(const struct cache_item *item)
{
    last = (struct result){.stamp = item->stamp, .ttl_ms = item->ttl_ms};
    if (item->entry) {
        struct text value = entry_value(item->entry);
        memcpy(last.value, value.data, MIN(value.length, sizeof last.value - 1));
    }
    cache_release(cache, item->entry);
}

enum cache_status fixture_apply(const char *key, const char *value, struct cache_change change)
{
    change.key = text_of(key);
    if (value) {
        change.entry = entry_create(change.key, (struct labels){0}, text_of(value));
        if (!change.entry)
            return CACHE_NO_MEMORY;
    }
    struct cache_item item;
    enum cache_status status = cache_apply(cache, &change, &item);
    keep_result(&item);
    return status;
}

bool stamp_is(void *expected, uint64_t stamp)
{
    return stamp == *(uint64_t *)expected;
}

void put(const char *key, const char *value, uint64_t ttl_ms)
{
    enum cache_status status = APPLY(key, value, CACHE_STORE, .ttl_ms = ttl_ms);
    CHECK(status == CACHE_OK || status == CACHE_CREATED, "storing %s gave %d", key, status);
}

const char *numbered(const char *prefix, size_t number)
{
    static _Thread_local char key[64];
    snprintf(key, sizeof key, "%s%zu", prefix, number);
    return key;
}

void fill(const char *prefix, size_t count, const char *value, uint64_t ttl_ms)
{
    for (size_t i = 0; i < count; i++)
        put(numbered(prefix, i), value, ttl_ms);
}

static bool read_with(bool (*reader)(struct cache *, struct text, struct cache_item *),
                      const char *key)
{
    struct cache_item item;
    bool found = reader(cache, text_of(key), &item);
    keep_result(&item);
    return found;
}

bool get(const char *key)
{
    return read_with(cache_get, key);
}

bool peek(const char *key)
{
    return read_with(cache_peek, key);
}

size_t count_present(const char *prefix, size_t from, size_t to)
{
    size_t count = 0;
    for (size_t i = from; i < to; i++)
        count += peek(numbered(prefix, i));
    return count;
}

enum cache_status lease_key(const char *key, uint64_t duration_ms, struct cache_lease *lease)
{
    struct cache_item item;
    enum cache_status status = cache_get_or_lease(cache, text_of(key), duration_ms, &item, lease);
    keep_result(&item);
    return status;
}

size_t reap(void)
{
    size_t expired = 0;
    while (cache_expire(cache, clock_now_ms(), &expired))
        continue;
    return expired;
}

size_t purge(const char *prefix)
{
    struct cache_purge progress = {text_of(prefix), CACHE_WALK_START, CACHE_WALK_START, 0};
    while (progress.entries != CACHE_WALK_END && cache_purge(cache, &progress) == CACHE_OK)
        continue;
    return progress.deleted;
}

static void note(struct buffer *transcript, const char *verb, const struct entry *entry)
{
    buffer_printf(transcript, "%s%s %.*s", transcript->length ? ", " : "", verb,
                  TEXT_SHOWN(entry_key(entry)));
}

static const char *take(struct buffer *transcript)
{
    const char *taken =
        text("%.*s", (int)transcript->length, transcript->length ? transcript->data : "");
    transcript->length = 0;
    return taken;
}

static void hear(void *context UNUSED, const struct cache_removal *removal)
{
    static const char *const causes[] = {"expired", "evicted", "deleted"};
    note(&heard, causes[removal->cause], removal->entry);
    buffer_printf(&heard, "=%.*s", TEXT_SHOWN(entry_value(removal->entry)));
}

void listen_to_removals(void)
{
    cache_add_listener(cache, hear, NULL);
}

const char *take_heard(void)
{
    return take(&heard);
}

static bool commit(void *context UNUSED, const struct cache_record *record)
{
    static const char *const kinds[] = {"store", "touch", "remove"};
    if (!commits_fail)
        note(&committed, kinds[record->kind], record->entry);
    return !commits_fail;
}

void watch_commits(void)
{
    cache_set_committer(cache, commit, NULL);
}

const char *take_committed(void)
{
    return take(&committed);
}
