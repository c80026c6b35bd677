// The pages that entries live in: what they take, and packing them.
#include "tests/unit/fixture.h"

static size_t extent_bytes(void)
{
    return extents_usage().used;
}

static void a_timer_or_an_entry_takes_little_beside_its_key_and_value(void **state UNUSED)
{
    const struct {
        size_t least, most;
        const char *queue;
        size_t overhead;
    } cases[] = {
        {32, 32, NULL, 56}, {100, 100, NULL, 56}, {20, 500, NULL, 56}, {100, 100, "q", 76}};
    const char *longest = text_repeat("v", 500);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        OPEN(.threads = 1);
        uint64_t seed = 1;
        size_t count = 200000, own = 0, before = extent_bytes();
        for (size_t n = 0; n < count; n++) {
            size_t size = cases[i].least + random_below(&seed, cases[i].most - cases[i].least + 1);
            APPLY(numbered("key:00000", 1000000 + n), longest + 500 - size, CACHE_STORE,
                  .ttl_ms = HOUR_MS, .queue = cases[i].queue);
            own += 16 + size;
        }
        assert_size(count);
        // A timer has cells set aside for its job, in pages that are counted and not yet touched.
        size_t set_aside = cases[i].queue ? 8 * count : 0;
        assert_in_range((extent_bytes() - before - own - set_aside) / count, 40, cases[i].overhead);
        assert_in_range((cache_usage(cache).bytes - own) / count, 40, cases[i].overhead);
    }
}

// Sizes from 10 B to a twentieth of the limit, with one old key in twenty kept in use.
static void a_full_cache_stays_full_and_within_its_pages_as_sizes_shift(void **state UNUSED)
{
    const size_t limit = 16 * MIB;
    const size_t sizes[] = {10, 50000, 300, limit / 20, 5000, 70000, 100, 0};
    OPEN(.max_memory = limit);
    extents_configure(cache_extent_ceiling(cache), NULL, NULL);
    const char *longest = text_repeat("v", limit / 20);
    uint64_t seed = 1;
    size_t hot_count = 0;
    for (size_t phase = 0; phase < COUNT_OF(sizes); phase++) {
        for (size_t written = 0, n = 0, read_at = 0; written < 3 * limit / 2; n++) {
            size_t size = sizes[phase] ?: random_below(&seed, 1U << random_below(&seed, 20));
            bool is_hot = phase == 0 && n % 20 == 0;
            put(is_hot ? numbered("hot", hot_count++) : numbered(text("%zu/", phase), n),
                longest + limit / 20 - size, 0);
            written += size + 60;
            if (written > read_at) {
                for (size_t i = 0; i < hot_count; i++)
                    assert_true(get(numbered("hot", i)));
                read_at += limit / 4;
            }
            if (phase)
                assert_in_range(cache_usage(cache).bytes, limit * 9 / 10, limit);
            assert_in_range(extent_bytes() + extents_usage().spare, 0, limit + 4 * MIB);
        }
    }
}

static void packing_keeps_every_entry_its_order_and_its_deadline(void **state UNUSED)
{
    enum {
        KEYS = 9000
    };
    OPEN(.max_entries = 10000);
    struct lease lease;
    for (size_t i = 0; i < KEYS; i++) {
        const char *value = text("%0200zu", i);
        APPLY(numbered("k", 10000 + i), value, CACHE_STORE, .ttl_ms = i % 20 ? 0 : KEYS - i);
        lease_key(text("absent%0200zu", i), i % 10 ? 1 : HOUR_MS, &lease);
    }
    for (size_t i = 0; i < KEYS; i++)
        if (i % 10)
            APPLY(numbered("k", 10000 + i), NULL, CACHE_DELETE);
    advance_ms(1);
    reap();
    size_t before = extent_bytes();
    pack();
    assert_in_range(extent_bytes(), 0, before / 5);
    assert_int_equal(cache_counts(cache).leases, KEYS / 10);

    for (size_t i = KEYS - 20; i > 0; i -= 20) {
        advance_ms(i == KEYS - 20 ? 19 : 20);
        assert_int_equal(reap(), 1);
        assert_false(peek(numbered("k", 10000 + i)));
    }
    APPLY("k10000", NULL, CACHE_DELETE);
    for (size_t i = 10; i < KEYS; i += 20) {
        assert_true(peek(numbered("k", 10000 + i)));
        evict();
        assert_false(peek(numbered("k", 10000 + i)));
    }
}

static void an_entry_that_is_being_read_delays_only_its_own_slab(void **state UNUSED)
{
    OPEN();
    const char *value = text_repeat("v", 1000);
    fill("k", 20000, value, 0);
    struct text key = TEXT("k10000");
    struct item held;
    assert_true(cache_read(cache, &key, 1, false, &held));
    for (size_t i = 0; i < 20000; i++)
        if (i % 100)
            APPLY(numbered("k", i), NULL, CACHE_DELETE);
    pack();
    assert_in_range(cache_usage(cache).hole_bytes, 0, MIB);
    assert_true(text_equals(held.value, text_of(value)) &&
                !cache_is_removed(cache, held.reference));
    cache_release(cache, held.reference);
    pack();
    assert_in_range(cache_usage(cache).hole_bytes, 0, 16 * KIB);
}

static void a_spare_extent_is_reused_and_then_given_back(void **state UNUSED)
{
    struct extent first, second;
    assert_true(extent_get(&first, 100000, 0));
    memset(first.data, 'x', 100000);
    const char *data = first.data;
    extent_put(&first);
    assert_true(extent_get(&second, 90000, 0));
    assert_ptr_equal(second.data, data);
    extent_put(&second);
    assert_true(extents_release() > clock_now_ms() && extents_usage().spare > 0);
    advance_ms(1000);
    extents_release();
    assert_true(extents_release() == CLOCK_NEVER && extents_usage().spare == 0);
}

static void a_buffer_keeps_its_bytes_as_it_grows(void **state UNUSED)
{
    struct buffer buffer = {0};
    for (size_t i = 0; i < 1000000; i++)
        buffer_append(&buffer, (struct text){(const char *)&i, sizeof i});
    for (size_t i = 0; i < 1000000; i++)
        assert_int_equal(((size_t *)buffer.data)[i], i);
    assert_int_equal(extent_bytes(), buffer.capacity);
    buffer_free(&buffer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_spare_extent_is_reused_and_then_given_back),
        TEST(a_buffer_keeps_its_bytes_as_it_grows),
        TEST(a_timer_or_an_entry_takes_little_beside_its_key_and_value),
        TEST(a_full_cache_stays_full_and_within_its_pages_as_sizes_shift),
        TEST(packing_keeps_every_entry_its_order_and_its_deadline),
        TEST(an_entry_that_is_being_read_delays_only_its_own_slab),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
