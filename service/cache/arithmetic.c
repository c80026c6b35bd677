// Counters and rate limiters: entries whose next value is worked out from the last.
#include "service/base/units.h"
#include "service/cache/shard.h"

// Longer than any number with white space that a person would put round it.
#define COUNTER_TEXT_MAX 256
#define LIMITER_MARK "limiter "

typedef unsigned __int128 wide;

static const struct labels plain_text = {.content_type = TEXT_INIT("text/plain; charset=utf-8")};

enum cache_status counter_add(const struct item *old, struct counting counting, struct item *item,
                              char digits[32], struct cache_outcome *outcome)
{
    outcome->number = 0;
    if (old &&
        (old->value.length > COUNTER_TEXT_MAX || !units_parse_signed(old->value, &outcome->number)))
        return CACHE_NOT_A_NUMBER;
    __int128 sum = (__int128)outcome->number + counting.amount;
    if ((sum < counting.least && counting.least != INT64_MIN) ||
        (sum > counting.most && counting.most != INT64_MAX))
        return CACHE_OUT_OF_RANGE;
    if (sum < INT64_MIN || sum > INT64_MAX)
        return CACHE_OVERFLOW;
    outcome->number = (int64_t)sum;
    item->value = (struct text){digits, units_format_signed(digits, outcome->number)};
    item->labels = old ? old->labels : plain_text;
    return CACHE_OK;
}

// GCRA. The whole state is the moment at which the bucket is full again. The entry's deadline is
// that moment rounded up to a millisecond, so it lapses when it has nothing to say, and survives a
// restart or a change of date as any deadline does. The value holds what the rounding added.
//
// Time is counted in ticks of one microsecond divided by `count`, in which a token takes a whole
// number to come back. So no decision is ever off by rounding.
enum cache_status limiter_decide(const struct item *old, struct rate rate, uint64_t now_us,
                                 struct item *item, char digits[32], struct cache_outcome *outcome)
{
    wide per_ms = (wide)rate.count * 1000, per_token = (wide)rate.period_ms * 1000;
    wide now = (wide)now_us * rate.count, capacity = rate.burst * per_token, debt = 0;
    if (old) {
        uint64_t rounding;
        if (!text_starts_with(old->value, TEXT(LIMITER_MARK)) ||
            !units_parse_hex(text_skip(old->value, strlen(LIMITER_MARK)), &rounding))
            return CACHE_NOT_A_LIMITER;
        wide deadline = old->settings.deadline * per_ms, early = MIN(rounding, per_ms - 1);
        debt = deadline > now + early ? deadline - early - now : 0;
    }
    wide wanted = debt + rate.cost * per_token;
    bool is_allowed = wanted <= capacity || rate.cost == 0;
    if (is_allowed)
        debt = wanted;
    outcome->number = (int64_t)((capacity - MIN(debt, capacity)) / per_token);
    outcome->reset_us = (uint64_t)howmany(debt, rate.count);
    outcome->retry_after_us = is_allowed ? 0 : (uint64_t)howmany(wanted - capacity, rate.count);
    if (!is_allowed)
        return CACHE_RATE_LIMITED;

    item->settings.fixed_deadline = (uint64_t)howmany(now + debt, per_ms);
    char *number = text_copy(digits, TEXT(LIMITER_MARK));
    size_t length =
        units_format_hex(number, (uint64_t)(item->settings.fixed_deadline * per_ms - now - debt));
    item->value = (struct text){digits, (size_t)(number - digits) + length};
    item->labels = plain_text;
    return CACHE_OK;
}
