// The clock, text, buffers, the histogram and the log.
#include <ctype.h>
#include <stdio.h>
#include <unistd.h>

#include "service/base/buffer.h"
#include "service/base/histogram.h"
#include "service/base/log.h"
#include "tests/unit/fixture.h"

static void times_convert_as_the_date_stands_now(void **state UNUSED)
{
    assert_int_equal(clock_to_wall_ms(START_MS + 5), START_WALL_MS + 5);
    clock_set(START_MS * 1000, (START_WALL_MS - HOUR_MS) * 1000);
    assert_int_equal(clock_to_wall_ms(START_MS), START_WALL_MS - HOUR_MS);
    // 0 would mean "no deadline".
    clock_set(START_MS * 1000, 5000);
    assert_int_equal(clock_to_wall_ms(START_MS - HOUR_MS), 1);
}

static void utf8_is_strict(void **state UNUSED)
{
    assert_true(text_is_utf8(TEXT("")));
    assert_true(text_is_utf8(TEXT("\xe6\x97\xa5\xf0\x9f\x98\x80")));
    assert_false(text_is_utf8(TEXT("a\0b")));
    assert_false(text_is_utf8(TEXT("\xc0\xaf")));     // overlong
    assert_false(text_is_utf8(TEXT("\xed\xa0\x80"))); // a surrogate
    assert_false(text_is_utf8(TEXT("\xe6\x97")));     // cut short
}

static void only_letters_match_in_the_other_case(void **state UNUSED)
{
    for (int a = 1; a < 256; a++)
        for (int b = 1; b < 256; b++)
            assert_int_equal(text_matches((struct text){(char[]){'k', (char)a, 'Y'}, 3},
                                          (struct text){(char[]){'k', (char)b, 'y'}, 3}),
                             tolower(a) == tolower(b));
    assert_false(text_matches(TEXT("Key"), TEXT("ken")));
}

static void splitting_tells_an_empty_last_piece_from_none(void **state UNUSED)
{
    struct text rest = TEXT("a,");
    assert_true(text_equals(text_split(&rest, ','), TEXT("a")));
    assert_non_null(rest.data);
    assert_int_equal(text_split(&rest, ',').length, 0);
    assert_null(rest.data);
}

static void a_buffer_fills_to_its_limit_and_then_stays_failed(void **state UNUSED)
{
    struct buffer buffer = {.limit = 1000};
    for (int i = 0; i < 100; i++)
        buffer_printf(&buffer, "%010d", i);
    assert_int_equal(buffer.failure, BUFFER_OK);
    assert_int_equal(buffer.capacity, 1000);
    assert_memory_equal(buffer.data + 980, "00000000980000000099", 20);
    buffer_append(&buffer, TEXT("x"));
    buffer_append(&buffer, TEXT(""));
    assert_int_equal(buffer.failure, BUFFER_OVER_LIMIT);
    assert_int_equal(buffer.length, 1000);
    buffer_free(&buffer);
}

static void a_quantile_is_at_most_an_eighth_too_high(void **state UNUSED)
{
    for (uint64_t sample = 1; sample < HOUR_MS * 1000; sample += sample / 13 + 1) {
        struct histogram histogram = {0};
        histogram_record(&histogram, sample);
        histogram_record(&histogram, 10 * sample);
        assert_in_range(histogram_quantile_us(&histogram, 0.5), sample, sample + sample / 8);
        assert_int_equal(histogram_quantile_us(&histogram, 0.99), 10 * sample);
    }
}

static void histograms_count_exactly_at_powers_of_two_and_add_up(void **state UNUSED)
{
    struct histogram part = {0}, total = {0};
    assert_int_equal(histogram_quantile_us(&total, 0.5), 0);
    for (uint64_t sample = 0; sample <= 5000; sample++)
        histogram_record(&part, sample);
    histogram_add(&total, &part);
    histogram_add(&total, &part);
    for (uint64_t bound = 1; bound <= 4096; bound *= 2)
        assert_int_equal(histogram_count_up_to(&total, bound), 2 * (bound + 1));
    assert_int_equal(total.sum_us, 5000 * 5001);
    assert_int_equal(total.max_us, 5000);

    histogram_record(&total, 1ULL << 60);
    assert_int_equal(histogram_count_up_to(&total, UINT64_MAX), 2 * 5001 + 1);
    assert_int_equal(histogram_quantile_us(&total, 1), 1ULL << 60);
}

static const char *logged(enum log_format format, enum log_level level, const char *message)
{
    const char *path = scratch_file("");
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    int saved = dup(STDERR_FILENO);
    dup2(fileno(file), STDERR_FILENO);
    log_configure(LOG_INFO, format);
    log_write(level, "%s", message);
    dup2(saved, STDERR_FILENO);
    close(saved);
    fclose(file);
    return text_of_file(path, NULL);
}

static void a_message_cannot_forge_a_log_line(void **state UNUSED)
{
    const char *message = "a\n\"b\"\\\x1b\xff";
    advance_ms(7);
    assert_string_equal(logged(LOG_TEXT, LOG_WARN, message),
                        "2027-01-15T08:00:00.007Z warn a\\x0a\"b\"\\x5c\\x1b\\xff\n");
    assert_string_equal(logged(LOG_JSON, LOG_ERROR, message),
                        "{\"time\":\"2027-01-15T08:00:00.007Z\",\"level\":\"error\","
                        "\"message\":\"a\\\\x0a\\\"b\\\"\\\\x5c\\\\x1b\\\\xff\"}\n");
    assert_string_equal(logged(LOG_TEXT, LOG_DEBUG, message), "");
}

static void a_long_message_is_cut_and_still_one_line(void **state UNUSED)
{
    const char *line = logged(LOG_JSON, LOG_INFO, text_repeat("\n", 100000));
    assert_in_range(strlen(line), 1000, 6000);
    assert_string_equal(strchr(line, '\n') - 5, "x0a\"}\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(times_convert_as_the_date_stands_now),
        TEST(utf8_is_strict),
        TEST(only_letters_match_in_the_other_case),
        TEST(splitting_tells_an_empty_last_piece_from_none),
        TEST(a_buffer_fills_to_its_limit_and_then_stays_failed),
        TEST(a_quantile_is_at_most_an_eighth_too_high),
        TEST(histograms_count_exactly_at_powers_of_two_and_add_up),
        TEST(a_message_cannot_forge_a_log_line),
        TEST(a_long_message_is_cut_and_still_one_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
