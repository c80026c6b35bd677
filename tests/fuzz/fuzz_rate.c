// The value of rate=. What is taken is a count and a period that mean what they would alone.
#include "api/routes/query.h"
#include "service/base/units.h"
#include "tests/fuzz/harness.h"

static bool read_rate(struct text value, struct given_rate *rate)
{
    struct buffer escaped = {0};
    buffer_append(&escaped, TEXT("rate="));
    for (size_t i = 0; i < value.length; i++)
        buffer_printf(&escaped, "%%%02x", (unsigned char)value.data[i]);
    struct fake_request fake = {.request = {METHOD_POST, .query = buffer_text(&escaped)}};
    struct query query;
    bool is_taken = query_read(&fake.request, QUERY(RATE), 0, &query);
    CHECK(fake.request.status == (is_taken ? 0 : 400));
    buffer_free(&escaped);
    *rate = query.rate;
    return is_taken;
}

void fuzz(struct text input)
{
    struct given_rate rate, again;
    struct text period = input, count = text_split(&period, '/');
    uint64_t number, period_ms;
    bool has_count = units_parse_unsigned(count, &number) && number >= 1 && number <= 1000000000;
    bool has_period = period.length && !units_parse_duration(period, &period_ms) && period_ms;
    if (!read_rate(input, &rate)) {
        CHECK(!has_count || !has_period || input.length > ITEM_KEY_MAX);
        return;
    }
    if (!has_period) // a bare unit
        CHECK(
            !units_parse_duration(fuzz_format("1%s", fuzz_string(text_trim(period))), &period_ms));
    CHECK(has_count && rate.count == number && rate.period_ms == period_ms && period_ms > 0);
    CHECK(read_rate(fuzz_format("%ju/%jums", (uintmax_t)number, (uintmax_t)period_ms), &again));
    CHECK(again.count == rate.count && again.period_ms == rate.period_ms);
}
