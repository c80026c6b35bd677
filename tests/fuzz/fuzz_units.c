// Durations, sizes and numbers, against the C library's parsers.
#include <ctype.h>
#include <errno.h>
#include <math.h>

#include "service/base/units.h"
#include "tests/fuzz/harness.h"

// Up to `roundings` of them, each by less than one. A long double is only nearly exact.
static bool is_rounded_up(uint64_t result, long double exact, int roundings)
{
    return result >= exact - 1e-3L && result <= exact + roundings + 1e-3L;
}

static void check_duration(struct text input, char *string)
{
    uint64_t milliseconds, again;
    if (units_parse_duration(input, &milliseconds))
        return;
    CHECK(milliseconds <= DURATION_MAX_MS);
    CHECK((milliseconds > 0) == (strcspn(string, "123456789") < strcspn(string, "eE")));

    char *exponent = strcasestr(string, "e ");
    if (exponent)
        exponent[1] = '+';
    long double exact = 0;
    int parts = 0;
    for (char *at = string; strpbrk(at, "0123456789"); parts++) {
        long double number = strtold(at, &at);
        at += strspn(at, " \t\n\v\f\r");
        int unit = tolower((unsigned char)*at);
        bool is_ms = strncasecmp(at, "ms", 2) == 0;
        exact += number * (is_ms         ? 1
                           : unit == 'd' ? 864e5
                           : unit == 'h' ? 36e5
                           : unit == 'm' ? 6e4
                                         : 1e3);
        at += is_ms + (unit != 0);
    }
    CHECK(parts > 0 && is_rounded_up(milliseconds, exact, parts));

    char out[UNITS_TEXT_MAX];
    struct text formatted = {out, units_format_seconds(out, milliseconds)};
    CHECK(!units_parse_duration(formatted, &again) && again == milliseconds);
}

static void check_size_and_fraction(struct text input, const char *string)
{
    uint64_t number;
    long double exact = strtold(string, NULL);
    if (!units_parse_size(input, &number)) {
        int power = strpbrk(string, "kK")   ? 1
                    : strpbrk(string, "mM") ? 2
                    : strpbrk(string, "gG") ? 3
                    : strpbrk(string, "tT") ? 4
                                            : 0;
        CHECK(is_rounded_up(number, ldexpl(exact, 10 * power), 1));
    }
    if (!units_parse_fraction(input, &number))
        CHECK(number < FRACTION_ONE && is_rounded_up(number, exact * FRACTION_ONE, 1));
}

static void check_integers(struct text input)
{
    struct text trimmed = text_trim(input);
    char *string = fuzz_string(trimmed), *end, out[UNITS_TEXT_MAX];

    int64_t integer;
    errno = 0;
    long long expected = strtoll(string, &end, 10);
    bool is_valid = !errno && trimmed.length && end == string + trimmed.length;
    CHECK(units_parse_signed(input, &integer) == is_valid);
    CHECK(!is_valid || integer == expected);
    CHECK(text_equals((struct text){out, units_format_signed(out, expected)},
                      fuzz_format("%lld", expected)));

    uint64_t natural;
    errno = 0;
    unsigned long long magnitude = strtoull(string, &end, 10);
    is_valid = !errno && isdigit((unsigned char)*string) && end == string + trimmed.length;
    CHECK(units_parse_unsigned(input, &natural) == is_valid);
    CHECK(!is_valid || natural == magnitude);

    if (units_parse_hex(input, &natural))
        CHECK(text_equals((struct text){out, units_format_hex(out, natural)}, input));
}

void fuzz(struct text input)
{
    check_duration(input, fuzz_string(input));
    check_size_and_fraction(input, fuzz_string(input));
    check_integers(input);
}
