// Reads, leases, walks and upkeep.
#include "tests/model/model.h"

static bool has_prefix(const struct key *key, const char *prefix)
{
    return strncmp(key->name, prefix, strlen(prefix)) == 0;
}

static void check_hit(struct key *key, bool is_use)
{
    if (is_use) {
        model.counts.hits++;
        key->used_at = clock_now_ms();
        key->used_in_step = model.step;
    }
    AGREE(last.stamp == key->stamp && last.ttl_ms == time_left(key));
    AGREE(strcmp(value_of(text_of(last.value)).start, key->value.start) == 0);
}

void read_key(struct key *key)
{
    bool is_use = draw(3), live = is_live(key);
    AGREE((is_use ? get : peek)(key->name) == live);
    model.counts.misses += is_use && !live;
    if (live)
        check_hit(key, is_use);
}

static bool is_older_than(const struct key *key, uint64_t age_ms)
{
    return clock_wall_us() >= (key->stamp >> STAMP_SALT_BITS) + age_ms * 1000;
}

void ask_for_lease(struct key *key)
{
    struct lease lease = {text_of(key->name), draw(200), draw(2), .refresh_ms = draw(100)};
    bool live = is_live(key);
    bool is_granted = lease.duration_ms && !is_leased(key) &&
                      (!live || (lease.refreshes && is_older_than(key, lease.refresh_ms)));
    enum cache_status if_absent = is_leased(key) ? CACHE_LEASE_BUSY
                                  : is_granted   ? CACHE_LEASE_GRANTED
                                                 : CACHE_NOT_FOUND;
    check_status(fixture_lease(&lease), live ? CACHE_OK : if_absent);
    AGREE(is_granted ? lease.token > key->lease : lease.token == 0);
    if (live)
        check_hit(key, true);
    if (is_granted) {
        key->lease = lease.token;
        key->lease_deadline = clock_now_ms() + lease.duration_ms;
        model.counts.misses += !live;
        model.refreshes += live;
    }
    AGREE(live || !is_leased(key) || lease.deadline == key->lease_deadline);
}

void give_up_lease(struct key *key)
{
    check_status(cache_give_up_lease(cache, text_of(key->name), key->lease),
                 is_leased(key) ? CACHE_OK : CACHE_LEASE_LOST);
    key->lease_deadline = 0;
}

// Returns how many it deletes, and adds the timers that it leaves to `*kept`.
static size_t doom(const struct purge *purge, size_t *kept)
{
    size_t count = 0;
    EACH_KEY (key) {
        if (!text_starts_with(text_of(key->name), purge->prefix))
            continue;
        bool stays = *key->queue && !purge->takes_timers;
        *kept += is_live(key) && stays;
        count += is_live(key) && !stays;
        key->is_doomed |= is_live(key) && !stays;
        key->lease_deadline = 0;
    }
    return count;
}

void purge_prefix(struct key *key)
{
    struct purge purge = {text_of(key->name), .takes_timers = draw(2)};
    size_t kept = 0, deleted = doom(&purge, &kept);
    while (cache_purge(cache, &purge, NULL) == CACHE_AGAIN)
        continue;
    AGREE(purge.deleted == deleted && purge.kept == kept);
}

// Other operations come between the steps of emptying the cache.
void sweep_a_little(struct key *key UNUSED)
{
    struct purge *sweep = &model.sweep;
    if (!model.is_sweeping && draw(30) == 0) {
        *sweep = (struct purge){.takes_timers = draw(2)};
        while (sweep->stage != PURGE_SWEEPING)
            AGREE(cache_purge(cache, sweep, NULL) == CACHE_AGAIN);
        model.swept = doom(sweep, &(size_t){0});
        model.is_sweeping = true;
    }
    for (uint64_t steps = draw(16); model.is_sweeping && steps; steps--) {
        model.is_sweeping = cache_purge(cache, sweep, NULL) == CACHE_AGAIN;
        AGREE(model.is_sweeping || sweep->deleted == model.swept);
    }
}

static void visit(void *context UNUSED, const struct item *item)
{
    struct key *key = key_of(item);
    AGREE(!key->was_visited && item->settings.ttl_ms == time_left(key));
    key->was_visited = true;
}

void walk_prefix(struct key *key)
{
    const char *prefix = draw(2) ? key->name : "";
    for (uint64_t cursor = CACHE_WALK_START; cursor != CACHE_WALK_END;)
        cache_walk(cache, &cursor, text_of(prefix), draw(10), visit, NULL);
    EACH_KEY (each) {
        AGREE(each->was_visited == (is_live(each) && has_prefix(each, prefix)));
        each->was_visited = false;
    }
}

void expire_all(struct key *key UNUSED)
{
    reap();
    uint64_t now = clock_now_ms(), earliest = CLOCK_NEVER, leases = 0;
    EACH_KEY (each) {
        earliest = MIN(earliest, each->is_held ? deadline_of(each) : CLOCK_NEVER);
        earliest = MIN(earliest, is_leased(each) ? each->lease_deadline : CLOCK_NEVER);
        leases += is_leased(each);
    }
    EACH_JOB (job)
        earliest = MIN(earliest, job->ready_at > now ? job->ready_at : CLOCK_NEVER);
    AGREE(earliest > now && cache_watch_deadline(cache) == earliest);
    struct cache_counts counts = cache_counts(cache);
    model.counts.leases = leases;
    AGREE(memcmp(&counts, &model.counts, sizeof counts) == 0);
}

void evict_one(struct key *key UNUSED)
{
    size_t size = model.size;
    model.may_evict = true;
    bool has_removed = evict() == CACHE_OK;
    AGREE(model.size < size ? has_removed || model.is_sweeping : !has_removed);
    EACH_KEY (each)
        AGREE(has_removed || !each->is_held || each->is_pinned);
}

void pack_pages(struct key *key UNUSED)
{
    pack();
}

void pass_time(struct key *key UNUSED)
{
    advance_ms(1 + draw(draw(50) ? 3 : 500));
}
