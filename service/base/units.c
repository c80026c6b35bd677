#include "service/base/units.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <time.h>

#include "service/base/clock.h"
#include "service/base/macros.h"

// Longer than any date or number.
#define SHORT_TEXT_MAX 64

struct unit {
    struct text name;
    uint64_t scale;
};

static const struct unit duration_units[] = {
    {TEXT_INIT("ms"), 1},      {TEXT_INIT("s"), 1000},     {TEXT_INIT("m"), 60000},
    {TEXT_INIT("h"), 3600000}, {TEXT_INIT("d"), 86400000},
};

static const char hex_digits[] = "0123456789abcdef";

// A number such as 1.5, kept as its digits so that scaling it is exact.
struct decimal {
    struct text whole, fraction;
};

static struct text take_while(struct text *rest, int (*belongs)(int))
{
    struct text taken = {rest->data, 0};
    while (taken.length < rest->length && belongs((unsigned char)rest->data[taken.length]))
        taken.length++;
    if (taken.length)
        *rest = text_skip(*rest, taken.length);
    return taken;
}

static bool take_decimal(struct text *rest, struct decimal *number)
{
    *number = (struct decimal){.whole = take_while(rest, isdigit)};
    if (text_starts_with(*rest, TEXT("."))) {
        *rest = text_skip(*rest, 1);
        number->fraction = take_while(rest, isdigit);
    }
    take_while(rest, isspace);
    return number->whole.length || number->fraction.length;
}

static bool add_digits(struct text digits, uint64_t *number)
{
    for (size_t i = 0; i < digits.length; i++)
        if (__builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, digits.data[i] - '0', number))
            return false;
    return true;
}

// Rounds up, and saturates at UINT64_MAX.
static uint64_t scale_decimal(struct decimal number, uint64_t scale)
{
    uint64_t carry = 0;
    bool inexact = false;
    for (size_t i = number.fraction.length; i-- > 0;) {
        carry += (uint64_t)(number.fraction.data[i] - '0') * scale;
        inexact |= carry % 10 != 0;
        carry /= 10;
    }
    uint64_t result = 0;
    if (!add_digits(number.whole, &result) || __builtin_mul_overflow(result, scale, &result) ||
        __builtin_add_overflow(result, carry + inexact, &result))
        return UINT64_MAX;
    return result;
}

static uint64_t duration_scale(struct text unit)
{
    for (size_t i = 0; i < COUNT_OF(duration_units); i++)
        if (text_matches(unit, duration_units[i].name))
            return duration_units[i].scale;
    return 0;
}

// 1.1 is a little over 1.1 as a double, and must not be rounded up for that.
static uint64_t milliseconds_of(double seconds)
{
    uint64_t milliseconds = (uint64_t)(seconds * 1000);
    return milliseconds + ((double)milliseconds / 1000 < seconds);
}

const char *units_duration_of(double seconds, uint64_t *milliseconds)
{
    if (!(seconds >= 0 && seconds <= (double)DURATION_MAX_MS / 1000))
        return "not from 0 to 10 years";
    *milliseconds = milliseconds_of(seconds);
    return NULL;
}

// As several languages print a small or a large number: 1e-05. A query makes a space of the + in
// 1e+06.
static bool parse_scientific(struct text text, double *number)
{
    char string[SHORT_TEXT_MAX], *end;
    if (text.length >= sizeof string)
        return false;
    *text_copy(string, text) = '\0';
    char *exponent = strpbrk(string, "eE");
    if (exponent && exponent[1] == ' ')
        exponent[1] = '+';
    if (!exponent || string[strspn(string, "0123456789.eE+-")])
        return false;
    errno = 0; // one too small for a double would pass for 0, which is "never"
    *number = strtod(string, &end);
    return end == string + text.length && !errno;
}

const char *units_parse_duration(struct text text, uint64_t *milliseconds)
{
    static const char malformed[] =
        "not a duration: give seconds (60, 0.5) or units (250ms, 30s, 5m, 1h30m, 7d)";
    struct text rest = text_trim(text);
    if (rest.length == 0)
        return "empty: give a duration such as 60 or 5m, or 0 for none";
    if (rest.data[0] == '-')
        return "negative: give a duration such as 60 or 5m, or 0 for none";

    uint64_t total = 0;
    for (bool first = true; rest.length; first = false) {
        struct decimal number;
        if (!take_decimal(&rest, &number))
            return malformed;
        // Only a number that stands alone is seconds: the 30 of 1h30 could be minutes.
        bool bare = first && rest.length == 0;
        uint64_t scale = duration_scale(bare ? TEXT("s") : take_while(&rest, isalpha));
        double seconds;
        if (scale == 0)
            return parse_scientific(text_trim(text), &seconds)
                       ? units_duration_of(seconds, milliseconds)
                       : malformed;
        uint64_t part = scale_decimal(number, scale);
        if (part > DURATION_MAX_MS - total)
            return "over the limit of 10 years: give less, or 0 for none";
        total += part;
        take_while(&rest, isspace);
    }
    *milliseconds = total;
    return NULL;
}

// A second is allowed for a deadline that has been rounded, or copied from another machine.
static const char *check_date(int64_t unix_ms)
{
    return unix_ms > (int64_t)(clock_wall_us() / 1000 + DURATION_MAX_MS + 1000)
               ? "over 10 years ahead: a number must be Unix seconds, not milliseconds"
               : NULL;
}

const char *units_date_of(double unix_seconds, int64_t *unix_ms)
{
    if (!(unix_seconds >= 0))
        return "negative: give Unix seconds, or a time such as 2030-01-31T09:00:00Z";
    *unix_ms = (int64_t)milliseconds_of(MIN(unix_seconds, 1e15));
    return check_date(*unix_ms);
}

// strptime takes the 30th of February, and the zone's sign must be a + even where a query has made
// it a space.
static const char *parse_rfc_3339(char *string, int64_t *unix_ms)
{
    static const char malformed[] =
        "not a time: give one such as 2030-01-31T09:00:00Z, or Unix seconds";
    struct tm fields = {0};
    char *at = strptime(string, "%Y-%m-%d", &fields);
    if (!at || at - string != (ptrdiff_t)strlen("2030-01-31"))
        return malformed;
    at = *at && strchr("Tt ", *at) ? strptime(at + 1, "%H:%M", &fields) : NULL;
    if (at && *at == ':')
        at = strptime(at, ":%S", &fields);
    if (!at)
        return malformed;
    struct text rest = text_of(at);
    struct decimal fraction = {0};
    if (*at == '.') {
        rest = text_skip(rest, 1);
        fraction.fraction = take_while(&rest, isdigit);
        at += 1 + fraction.fraction.length;
    }
    if (!*at)
        return "a time with no zone: add Z for UTC, or an offset such as +01:00";
    *at = (char)(*at == ' ' && isdigit((unsigned char)at[1]) ? '+' : toupper((unsigned char)*at));
    struct tm zone = {0},
              day = {.tm_year = fields.tm_year, .tm_mon = fields.tm_mon, .tm_mday = fields.tm_mday};
    at = strptime(at, "%z", &zone);
    timegm(&day);
    if (!at || *at || day.tm_mday != fields.tm_mday)
        return malformed;
    *unix_ms = (timegm(&fields) - zone.tm_gmtoff) * 1000 + (int64_t)scale_decimal(fraction, 1000);
    return check_date(*unix_ms);
}

const char *units_parse_date(struct text text, int64_t *unix_ms)
{
    struct text rest = text = text_trim(text);
    struct decimal number;
    double seconds;
    if (take_decimal(&rest, &number) && rest.length == 0) {
        *unix_ms = (int64_t)MIN(scale_decimal(number, 1000), INT64_MAX);
        return check_date(*unix_ms);
    }
    if (parse_scientific(text, &seconds))
        return units_date_of(seconds, unix_ms);
    char string[SHORT_TEXT_MAX] = "";
    if (text.length < sizeof string && !text_find_binary(text))
        text_copy(string, text);
    return parse_rfc_3339(string, unix_ms);
}

const char *units_parse_size(struct text text, uint64_t *bytes)
{
    static const char malformed[] = "not a size: give bytes or units (512k, 64m, 1.5GiB)";
    static const char prefixes[] = "kmgt";
    struct text rest = text_trim(text);
    struct decimal number;
    if (!take_decimal(&rest, &number))
        return malformed;

    uint64_t scale = 1;
    const char *prefix =
        rest.length ? memchr(prefixes, tolower((unsigned char)rest.data[0]), sizeof prefixes - 1)
                    : NULL;
    if (prefix) {
        scale <<= 10 * (prefix - prefixes + 1);
        rest = text_skip(rest, 1);
        if (rest.length && tolower((unsigned char)rest.data[0]) == 'i')
            rest = text_skip(rest, 1);
    }
    if (rest.length && !text_matches(rest, TEXT("b")))
        return malformed;
    *bytes = scale_decimal(number, scale);
    return *bytes > (1ULL << 50) ? "too large: the limit is 1024 TiB" : NULL;
}

const char *units_parse_fraction(struct text text, uint64_t *billionths)
{
    struct text rest = text_trim(text);
    struct decimal number;
    if (take_decimal(&rest, &number) && rest.length == 0) {
        *billionths = scale_decimal(number, FRACTION_ONE);
        if (*billionths < FRACTION_ONE)
            return NULL;
    }
    return "not a number from 0 to below 1, such as 0.1";
}

static bool parse_digits(struct text text, uint64_t *number)
{
    struct text digits = take_while(&text, isdigit);
    *number = 0;
    return digits.length && text.length == 0 && add_digits(digits, number);
}

bool units_parse_unsigned(struct text text, uint64_t *number)
{
    return parse_digits(text_trim(text), number);
}

bool units_parse_signed(struct text text, int64_t *number)
{
    text = text_trim(text);
    bool negative = text_starts_with(text, TEXT("-"));
    if (negative || text_starts_with(text, TEXT("+")))
        text = text_skip(text, 1);
    uint64_t magnitude;
    return parse_digits(text, &magnitude) &&
           !__builtin_mul_overflow(magnitude, negative ? -1 : 1, number);
}

bool units_parse_boolean(struct text text, bool *truth)
{
    text = text_trim(text);
    *truth = text_matches(text, TEXT("true")) || text_equals(text, TEXT("1"));
    return *truth || text_matches(text, TEXT("false")) || text_equals(text, TEXT("0"));
}

bool units_parse_hex(struct text text, uint64_t *number)
{
    *number = 0;
    for (size_t i = 0; i < text.length; i++) {
        const char *digit = text.data[i] ? strchr(hex_digits, text.data[i]) : NULL;
        if (!digit)
            return false;
        *number = *number << 4 | (uint64_t)(digit - hex_digits);
    }
    return text.length == 16;
}

// Numbers go into every reply, and snprintf costs several times as much as these.
size_t units_format_unsigned(char *out, uint64_t number)
{
    size_t length = 1;
    for (uint64_t rest = number; rest >= 10; rest /= 10)
        length++;
    for (size_t i = length; i-- > 0; number /= 10)
        out[i] = (char)('0' + number % 10);
    return length;
}

size_t units_format_signed(char *out, int64_t number)
{
    if (number >= 0)
        return units_format_unsigned(out, (uint64_t)number);
    out[0] = '-';
    return 1 + units_format_unsigned(out + 1, -(uint64_t)number);
}

size_t units_format_seconds(char *out, uint64_t milliseconds)
{
    char *point = out + units_format_unsigned(out, milliseconds / 1000);
    unsigned rest = milliseconds % 1000;
    point[0] = '.';
    point[1] = (char)('0' + rest / 100);
    point[2] = (char)('0' + rest / 10 % 10);
    point[3] = (char)('0' + rest % 10);
    return (size_t)(point + 4 - out);
}

size_t units_format_hex(char *out, uint64_t number)
{
    for (size_t i = 16; i-- > 0; number >>= 4)
        out[i] = hex_digits[number & 15];
    return 16;
}

size_t units_format_date(char *out, uint64_t unix_ms)
{
    time_t seconds = (time_t)(unix_ms / 1000);
    struct tm utc;
    size_t length = strftime(out, UNITS_TEXT_MAX, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &utc));
    char fraction[UNITS_TEXT_MAX];
    units_format_seconds(fraction, unix_ms % 1000);
    return (size_t)(text_copy(text_copy(out + length, (struct text){fraction + 1, 4}), TEXT("Z")) -
                    out);
}
