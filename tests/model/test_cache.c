// Random operations on the cache and on the model, which must agree after each one.
// MODEL_SEED=n tries other sequences.
#include <stdio.h>
#include <stdlib.h>

#include "tests/model/model.h"

#define STEPS 60000

static void take_step(void)
{
    static const struct {
        operation *run;
        unsigned per_mille;
    } mix[] = {{change_key, 460},  {read_key, 150},      {ask_for_lease, 80}, {pass_time, 90},
               {claim_some, 45},   {settle_one, 45},     {give_up_lease, 20}, {expire_all, 30},
               {evict_one, 15},    {purge_prefix, 10},   {walk_prefix, 10},   {sweep_a_little, 10},
               {count_queues, 10}, {compact_records, 7}, {pack_pages, 10},    {drop_queue, 5},
               {replay_records, 3}};
    size_t chosen = 0;
    for (uint64_t roll = draw(1000); roll >= mix[chosen].per_mille; chosen++)
        roll -= mix[chosen].per_mille;
    model.may_evict = false;
    model.spared = NULL;
    mix[chosen].run(&model.keys[draw(draw(2) ? KEYS : 20)]);

    struct cache_usage usage = cache_usage(cache);
    struct cache_goal share = cache_pinned_share(cache);
    AGREE(usage.size == model.size && usage.bytes <= model.options.max_memory);
    AGREE(!model.options.max_entries || model.size <= model.options.max_entries);
    AGREE(usage.pinned_size == pinned_count() && usage.pinned_size <= share.size);
    AGREE(usage.pinned_bytes <= share.bytes);
}

static void run_model(struct cache_options options, size_t value_max)
{
    const char *seed = getenv("MODEL_SEED");
    options.max_memory = options.max_memory ?: GIB;
    model = (struct model){
        .options = options, .value_max = value_max, .seed = seed ? strtoull(seed, NULL, 10) : 1};
    EACH_KEY (key) {
        snprintf(key->name, sizeof key->name, "%hu", (unsigned short)(key - model.keys));
        key->queue = "";
    }
    fixture_open(options);
    cache_add_listener(cache, hear_removal, NULL);
    keep_records();
    for (model.step = 1; model.step <= STEPS || model.is_sweeping; model.step++)
        take_step();
    expire_all(NULL);
    replay_records(NULL);
    EACH_KEY (key)
        key->is_doomed = key->is_held; // by the teardown

    // A run that never met some outcome would prove nothing about it.
    unsigned all = (1U << CACHE_TIMER_TOO_LARGE) - 1;
    assert_int_equal(model.statuses_seen & all, all);
    assert_true(!options.max_entries || model.statuses_seen >> CACHE_NO_ROOM);
    for (int cause = 0; cause < CACHE_CAUSES; cause++)
        assert_true(model.counts.removals[cause] > 0);
    assert_true(model.buried && model.lost_receipts && model.refreshes && model.swept);
}

static void many_shards_with_room_to_spare(void **state UNUSED)
{
    run_model((struct cache_options){0}, 2000);
}

static void exact_lru_at_the_entry_limit(void **state UNUSED)
{
    run_model((struct cache_options){.max_entries = 60}, 2000);
}

static void s3fifo_at_the_entry_limit(void **state UNUSED)
{
    run_model((struct cache_options){.max_entries = 60, .policy = CACHE_S3FIFO}, 2000);
}

static void two_shards_of_lru_at_the_memory_limit(void **state UNUSED)
{
    run_model((struct cache_options){.max_memory = 2 * MIB}, 100 * KIB);
}

static void two_shards_of_s3fifo_at_the_memory_limit(void **state UNUSED)
{
    run_model((struct cache_options){.max_memory = 2 * MIB, .policy = CACHE_S3FIFO}, 100 * KIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(many_shards_with_room_to_spare),
        TEST(exact_lru_at_the_entry_limit),
        TEST(s3fifo_at_the_entry_limit),
        TEST(two_shards_of_lru_at_the_memory_limit),
        TEST(two_shards_of_s3fifo_at_the_memory_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
