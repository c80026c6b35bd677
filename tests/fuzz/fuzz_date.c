// Dates, against a count of the days. Any that RFC 3339 allows is taken unless it is too far ahead.
#include <regex.h>

#include "service/base/clock.h"
#include "service/base/units.h"
#include "tests/fuzz/harness.h"

#define NOW_MS 1800000000000LL
#define LATEST_MS (NOW_MS + (int64_t)DURATION_MAX_MS)

static int days_in(int year, int month)
{
    bool is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    return month == 2 ? 28 + is_leap : 30 + (month + month / 8) % 2;
}

static int number_at(const char *digits)
{
    return (int)strtol(digits, NULL, 10);
}

// `string` has the strict form, and its zone starts at `zone`.
static void check_strict(struct text input, const char *string, const char *zone)
{
    int year = number_at(string), month = number_at(string + 5), day = number_at(string + 8);
    int64_t days = day - 1 - 719528; // from the year 0 to 1970
    for (int each = 0; each < year; each++)
        days += 337 + days_in(each, 2);
    for (int each = 1; each < month; each++)
        days += days_in(year, each);
    int64_t minutes = (days * 24 + number_at(string + 11)) * 60 + number_at(string + 14);
    if (zone[1])
        minutes -= (*zone == '-' ? -1LL : 1LL) * (number_at(zone + 1) * 60 + number_at(zone + 4));
    long double exact = ((long double)minutes * 60 + strtold(string + 17, NULL)) * 1000;

    int64_t unix_ms;
    if (units_parse_date(input, &unix_ms))
        CHECK(day > days_in(year, month) || exact > LATEST_MS);
    else
        CHECK(day <= days_in(year, month) && unix_ms > exact - 1e-3L && unix_ms <= exact + 1.001L);
}

void fuzz(struct text input)
{
    static regex_t strict;
    if (!strict.re_nsub)
        CHECK(regcomp(&strict,
                      "^[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])[T ]([01][0-9]|2[0-3])"
                      "(:[0-5][0-9]){2}(\\.[0-9]{1,20})?(Z|[-+ ]([01][0-9]|2[0-3]):[0-5][0-9])$",
                      REG_EXTENDED | REG_ICASE) == 0);
    clock_set(1, NOW_MS * 1000);
    const char *string = fuzz_string(input);
    regmatch_t parts[7];
    if (strlen(string) == input.length && regexec(&strict, string, COUNT_OF(parts), parts, 0) == 0)
        check_strict(input, string, string + parts[6].rm_so);

    int64_t unix_ms, again;
    if (units_parse_date(input, &unix_ms) || unix_ms < 0)
        return;
    CHECK(unix_ms <= LATEST_MS + 1000);
    char out[UNITS_TEXT_MAX];
    struct text date = {out, units_format_date(out, (uint64_t)unix_ms)};
    CHECK(!units_parse_date(date, &again) && again == unix_ms);
    struct text seconds = {out, units_format_seconds(out, (uint64_t)unix_ms)};
    CHECK(!units_parse_date(seconds, &again) && again == unix_ms);
}
