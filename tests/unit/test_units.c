#include "service/base/units.h"
#include "tests/unit/fixture.h"

#define REFUSED UINT64_MAX

struct example {
    const char *text;
    uint64_t number;
};

static void check_examples(const char *(*parse)(struct text, uint64_t *),
                           const struct example *examples, size_t count)
{
    for (const struct example *each = examples; each < examples + count; each++) {
        uint64_t number = 0;
        const char *why = parse(text_of(each->text), &number);
        CHECK(why ? each->number == REFUSED : number == each->number && number != REFUSED,
              "\"%s\" gave %ju (%s)", each->text, (uintmax_t)number, why ? why : "accepted");
    }
}

static void durations(void **state UNUSED)
{
    static const struct example examples[] = {
        {"0", 0},
        {"0ms", 0},
        {"60", 60000},
        {"0.5", 500},
        {".5", 500},
        {" 2 ", 2000},
        {"250ms", 250},
        {"250MS", 250},
        {"5m", 300000},
        {"1.5H", 5400000},
        {"7d", 604800000},
        {"1h30m", 5400000},
        {"1h 30m 1ms", 5400001},
        {"4.35", 4350},
        {"1.001", 1001},
        {"1.0011", 1002},
        {"0.0001", 1},
        {"0.000000000000000000000000001ms", 1},
        {"1e3", 1000000},
        {"1e-05", 1}, // as Python and JavaScript print small numbers
        {"3653d", DURATION_MAX_MS},
        {"3653d1ms", REFUSED},
        {"", REFUSED},
        {" ", REFUSED},
        {"-1", REFUSED},
        {"+1", REFUSED},
        {"nan", REFUSED},
        {"1,5", REFUSED},
        {"1e", REFUSED},
        {"1e-999", REFUSED},
        {"0x10", REFUSED},
        {".", REFUSED},
        {"s", REFUSED},
        {"1h30", REFUSED},
        {"1 2", REFUSED},
        {"1w", REFUSED},
        {"1.2.3", REFUSED},
        // These wrap to small numbers in 64 bits.
        {"18446744073709552", REFUSED},
        {"18446744073709551617ms", REFUSED},
    };
    check_examples(units_parse_duration, examples, COUNT_OF(examples));
}

static const char *parse_date(struct text text, uint64_t *unix_ms)
{
    return units_parse_date(text, (int64_t *)unix_ms);
}

static void dates_need_a_zone_and_are_never_rounded_down(void **state UNUSED)
{
    static const struct example examples[] = {
        {"1800000000", 1800000000000},
        {"1800000000.25", 1800000000250},
        {"0", 0},
        {"2027-01-15T08:00:00Z", 1800000000000},
        {" 2027-01-15t08:00:00z ", 1800000000000},
        {"2027-01-15 08:00:00Z", 1800000000000},
        {"2027-01-15T08:00:00.0001Z", 1800000000001},
        {"2027-01-15T09:30:00+01:30", 1800000000000},
        {"2027-01-15T09:30:00 01:30", 1800000000000},
        {"2027-01-15T03:00:00.5-05:00", 1800000000500},
        {"2028-02-29T00:00:00Z", 1835395200000},
        {"2027-02-29T00:00:00Z", REFUSED},
        {"2027-01-15T08:00:00", REFUSED},
        {"2027-01-15", REFUSED},
        {"2027-01-15T24:00:00Z", REFUSED},
        {"2027-01-15T08:00:00Zx", REFUSED},
        {"tomorrow", REFUSED},
        {"", REFUSED},
    };
    check_examples(parse_date, examples, COUNT_OF(examples));
}

static void sizes_are_binary(void **state UNUSED)
{
    static const struct example examples[] = {
        {"0", 0},
        {"100", 100},
        {"100b", 100},
        {"1k", KIB},
        {"1kb", KIB},
        {"64m", 64 * MIB},
        {"64Mi", 64 * MIB},
        {"64 MiB", 64 * MIB},
        {"1.5G", 1536 * MIB},
        {"1024t", 1ULL << 50},
        {"1025t", REFUSED},
        {"16777216t", REFUSED},
        {"", REFUSED},
        {"m", REFUSED},
        {"-1", REFUSED},
        {"1x", REFUSED},
        {"1ib", REFUSED},
        {"1mm", REFUSED},
    };
    check_examples(units_parse_size, examples, COUNT_OF(examples));
}

static void fractions_are_exact(void **state UNUSED)
{
    static const struct example examples[] = {
        {"0", 0},       {"0.29", 290000000}, {".01", 10000000}, {"0.999999999", 999999999},
        {"1", REFUSED}, {"1.0", REFUSED},    {"-0.1", REFUSED}, {"10%", REFUSED},
        {"", REFUSED},
    };
    check_examples(units_parse_fraction, examples, COUNT_OF(examples));
}

static void integers_reach_their_limits_and_no_further(void **state UNUSED)
{
    uint64_t natural;
    assert_true(units_parse_unsigned(TEXT("18446744073709551615"), &natural));
    assert_true(natural == UINT64_MAX);
    assert_false(units_parse_unsigned(TEXT("18446744073709551616"), &natural));
    assert_false(units_parse_unsigned(TEXT("-1"), &natural));

    int64_t integer;
    assert_true(units_parse_signed(TEXT("-9223372036854775808"), &integer) && integer == INT64_MIN);
    assert_true(units_parse_signed(TEXT("+9223372036854775807"), &integer) && integer == INT64_MAX);
    assert_true(units_parse_signed(TEXT(" 007\r\n"), &integer) && integer == 7);
    const char *refused[] = {
        "9223372036854775808", "-9223372036854775809", "", "-", "--1", "- 1", "1.0", "1 1"};
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        CHECK(!units_parse_signed(text_of(refused[i]), &integer), "took \"%s\"", refused[i]);
}

static void booleans(void **state UNUSED)
{
    bool truth;
    assert_true(units_parse_boolean(TEXT("TRUE"), &truth) && truth);
    assert_true(units_parse_boolean(TEXT("1"), &truth) && truth);
    assert_true(units_parse_boolean(TEXT("false"), &truth) && !truth);
    assert_true(units_parse_boolean(TEXT("0"), &truth) && !truth);
    assert_false(units_parse_boolean(TEXT("yes"), &truth));
    assert_false(units_parse_boolean(TEXT(""), &truth));
}

#define assert_formats(format, number, expected)                                                   \
    do {                                                                                           \
        char out[UNITS_TEXT_MAX + 1];                                                              \
        out[format(out, number)] = '\0';                                                           \
        assert_string_equal(out, expected);                                                        \
    } while (0)

static void formatting(void **state UNUSED)
{
    assert_formats(units_format_unsigned, 0, "0");
    assert_formats(units_format_unsigned, UINT64_MAX, "18446744073709551615");
    assert_formats(units_format_signed, INT64_MIN, "-9223372036854775808");
    assert_formats(units_format_seconds, 1, "0.001");
    assert_formats(units_format_seconds, 61500, "61.500");
    assert_formats(units_format_hex, 0xabc, "0000000000000abc");
    assert_formats(units_format_date, 1800000000050, "2027-01-15T08:00:00.050Z");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(durations),
        TEST(dates_need_a_zone_and_are_never_rounded_down),
        TEST(sizes_are_binary),
        TEST(fractions_are_exact),
        TEST(integers_reach_their_limits_and_no_further),
        TEST(booleans),
        TEST(formatting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
