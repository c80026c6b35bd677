// A query string, then optionally a line with the X-TTL header.
#include "api/routes/query.h"
#include "service/base/units.h"
#include "service/cache/cache.h"
#include "tests/fuzz/harness.h"

#define EVERY_PARAMETER ((1U << PARAMETERS) - 1)

static bool accepts(struct fake_request fake, unsigned allowed, struct query *query)
{
    bool is_accepted = query_read(&fake.request, allowed, 0, query);
    CHECK(fake.request.status == (is_accepted ? 0 : 400));
    return is_accepted;
}

static void check_ranges(const struct query *query)
{
    const struct wishes *wishes = &query->wishes;
    CHECK(wishes->ttl_ms <= DURATION_MAX_MS || wishes->ttl_ms == TTL_KEEP);
    uint64_t durations[] = {wishes->idle_ms,   query->lease_ms, query->wait_ms,
                            query->refresh_ms, query->for_ms,   query->rate.period_ms};
    for (size_t i = 0; i < COUNT_OF(durations); i++)
        CHECK(durations[i] <= DURATION_MAX_MS);
    CHECK(!(query->given & QUERY(LEASE)) == !query->lease_ms);
    CHECK(!(query->given & QUERY(RATE)) == !(query->rate.count && query->rate.period_ms));
    CHECK(!(query->given & QUERY(LIMIT)) == !query->limit && query->limit <= LIST_LIMIT_MAX);
    CHECK(!(query->given & QUERY(CAUSE)) == !query->causes && !(query->causes >> CACHE_CAUSES));
    CHECK(!wishes->queue[strspn(wishes->queue, "abcdefghijklmnopqrstuvwxyz0123456789._-")]);
    CHECK(!query_prefix(query).length || !key_check(query_prefix(query)));
}

static void check_position(struct text input)
{
    struct position position;
    if (!position_parse(input, &position))
        return;
    struct buffer written = {0};
    position_write(&written, position);
    CHECK(text_equals(buffer_text(&written), text_trim(input)));
    buffer_free(&written);
}

void fuzz(struct text input)
{
    check_position(input);
    struct fake_request fake = {.request = {METHOD_PUT, .query = text_split(&input, '\n')}};
    fake.request.headers[HEADER_X_TTL] = input;
    struct query query, again;
    if (!accepts(fake, EVERY_PARAMETER, &query))
        return;
    check_ranges(&query);

    // Saying the same twice changes nothing.
    struct text once = fake.request.query;
    char *twice = fuzz_keep(malloc(2 * once.length + 1));
    text_copy(text_copy(text_copy(twice, once), TEXT("&")), once);
    fake.request.query = (struct text){twice, 2 * once.length + 1};
    CHECK(accepts(fake, EVERY_PARAMETER, &again) && again.given == query.given);
    CHECK(memcmp(&query, &again, offsetof(struct query, prefix)) == 0);
    CHECK(text_equals(query_prefix(&query), query_prefix(&again)));

    // A parameter is never passed over by a route that does not take it.
    for (enum parameter each = input.data ? PARAMETER_TTL + 1 : 0; each < PARAMETERS; each++)
        CHECK(!(query.given >> each & 1) ||
              !accepts(fake, EVERY_PARAMETER & ~(1U << each), &again));

    if (query.given & QUERY(TTL) && !input.data) {
        fake.request.headers[HEADER_X_TTL] = TEXT("60");
        CHECK(accepts(fake, EVERY_PARAMETER, &again) == (query.wishes.ttl_ms == 60000));
    }
}
