// Which entries are evicted.
#include "tests/unit/fixture.h"

struct trace {
    size_t *keys, length;
};

// Key k comes with a probability in proportion to 1 / (k + 1).
static struct trace zipf_trace(size_t key_count, size_t length)
{
    uint64_t *sums = scratch_alloc(key_count * sizeof *sums), total = 0, seed = 1;
    for (size_t k = 0; k < key_count; k++)
        sums[k] = total += UINT32_MAX / (k + 1);
    struct trace trace = {scratch_alloc(length * sizeof(size_t)), length};
    for (size_t i = 0; i < length; i++) {
        uint64_t draw = random_below(&seed, total);
        size_t low = 0, high = key_count - 1;
        while (low < high) {
            size_t middle = (low + high) / 2;
            if (sums[middle] > draw)
                high = middle;
            else
                low = middle + 1;
        }
        trace.keys[i] = low;
    }
    return trace;
}

// Reads each key, and stores it after a miss.
static size_t misses_of_cache(struct trace trace, const char *value)
{
    for (size_t i = 0; i < trace.length; i++) {
        const char *key = numbered("k", trace.keys[i]);
        if (!get(key))
            put(key, value, 0);
    }
    return cache_counts(cache).misses;
}

// The victim is the earliest request in the trace that is still the latest for its key.
static size_t misses_of_exact_lru(struct trace trace, size_t key_count, size_t capacity)
{
    size_t *used_after = scratch_alloc(key_count * sizeof *used_after); // 0 when absent
    size_t misses = 0, earliest = 0;
    for (size_t i = 0; i < trace.length; i++) {
        if (!used_after[trace.keys[i]] && ++misses > capacity) {
            while (used_after[trace.keys[earliest]] != earliest + 1)
                earliest++;
            used_after[trace.keys[earliest]] = 0;
        }
        used_after[trace.keys[i]] = i + 1;
    }
    return misses;
}

static void lru_orders_every_kind_of_use_within_one_millisecond(void **state UNUSED)
{
    OPEN(.max_entries = 6);
    listen_to_removals();
    fill("k", 6, "1", 0);
    get("k3");
    APPLY("k2", NULL, CACHE_TOUCH);
    APPLY("k1", NULL, CACHE_INCREMENT, .amount = 1);
    put("k0", "3", 0);
    peek("k4");
    fill("new", 6, "", 0);
    assert_heard("evicted k4=1, evicted k5=1, evicted k3=1, evicted k2=1, evicted k1=2, "
                 "evicted k0=3");
}

static void lru_is_exact_up_to_ten_thousand_entries(void **state UNUSED)
{
    struct trace trace = zipf_trace(100000, 50000);
    for (size_t capacity = 1; capacity <= 10000; capacity *= 100) {
        OPEN(.max_entries = capacity);
        assert_int_equal(misses_of_cache(trace, ""), misses_of_exact_lru(trace, 100000, capacity));
    }
}

static void sharded_lru_is_within_one_percent(void **state UNUSED)
{
    // With over 256 entries a shard, the order between shards is only known roughly.
    enum {
        KEYS = 200000,
        CAPACITY = 20000
    };
    struct trace trace = zipf_trace(KEYS, 200000);
    size_t exact = misses_of_exact_lru(trace, KEYS, CAPACITY);
    OPEN(.max_entries = CAPACITY);
    assert_in_range(misses_of_cache(trace, ""), exact * 99 / 100, exact * 101 / 100);
}

static void so_it_is_with_few_large_values_to_a_shard(void **state UNUSED)
{
    struct trace trace = zipf_trace(1000, 3000);
    OPEN(.max_memory = 64 * MIB);
    size_t misses = misses_of_cache(trace, text_repeat("v", 640000));
    size_t size = cache_usage(cache).size, exact = misses_of_exact_lru(trace, 1000, size);
    assert_int_equal(size, 104);
    assert_in_range(misses, exact * 99 / 100, exact * 101 / 100);
}

// The percentage of a set in use, half as large as the cache, that outlasts a scan.
static size_t survivors_of_scan(enum cache_policy policy, size_t capacity)
{
    OPEN(.max_entries = capacity, .policy = policy);
    fill("hot", capacity / 2, "", 0);
    for (size_t i = 0; i < capacity / 2; i++)
        get(numbered("hot", i));
    fill("scan", 3 * capacity, "", 0);
    assert_size(capacity);
    return count_present("hot", 0, capacity / 2) * 200 / capacity;
}

static void s3fifo_resists_a_scan_that_flushes_lru(void **state UNUSED)
{
    assert_int_equal(survivors_of_scan(CACHE_LRU, 1000), 0);
    assert_int_equal(survivors_of_scan(CACHE_S3FIFO, 1000), 100);
    assert_in_range(survivors_of_scan(CACHE_S3FIFO, 12000), 98, 100);
}

static void s3fifo_keeps_a_key_that_comes_straight_back(void **state UNUSED)
{
    OPEN(.max_entries = 1000, .policy = CACHE_S3FIFO);
    fill("k", 1002, "", 0);
    assert_false(peek("k0"));
    put("k0", "", 0);
    fill("scan", 3000, "", 0);
    assert_int_equal(count_present("k", 0, 1002), 1);
    assert_true(peek("k0"));
}

static void s3fifo_misses_less_than_lru_on_a_skewed_trace(void **state UNUSED)
{
    struct trace trace = zipf_trace(100000, 50000);
    OPEN(.max_entries = 1000, .policy = CACHE_S3FIFO);
    assert_in_range(misses_of_cache(trace, ""), 1,
                    misses_of_exact_lru(trace, 100000, 1000) * 95 / 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(lru_orders_every_kind_of_use_within_one_millisecond),
        TEST(lru_is_exact_up_to_ten_thousand_entries),
        TEST(sharded_lru_is_within_one_percent),
        TEST(so_it_is_with_few_large_values_to_a_shard),
        TEST(s3fifo_resists_a_scan_that_flushes_lru),
        TEST(s3fifo_keeps_a_key_that_comes_straight_back),
        TEST(s3fifo_misses_less_than_lru_on_a_skewed_trace),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
