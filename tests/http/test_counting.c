// Counters with bounds, and rate limiters, on the real clock.
#include "tests/support/support.h"

#include <math.h>
#include <stdlib.h>

enum {
    RACERS = 64,
    TRIES = 20
};

static void assert_out_of_range(const struct reply *reply, const char *value)
{
    assert_contains(assert_problem(reply, 409, "out_of_range")->body, text("\"value\":%s}", value));
}

static void a_sum_that_would_pass_a_bound_changes_nothing(void **state UNUSED)
{
    struct server *server = server_start();
    assert_out_of_range(POST(server, "/keys/n?incr=-1&min=0"), "0");
    assert_false(keys_exist(server, "/keys/n"));
    assert_body(POST(server, "/keys/n?incr=10&max=10"), "10");
    const char *etag = reply_header(HEAD(server, "/keys/n"), "ETag");
    assert_out_of_range(POST(server, "/keys/n?incr=1&min=0&max=10&ttl=1h"), "10");
    assert_out_of_range(POST(server, "/keys/n?incr=-11&min=0"), "10");
    assert_header(assert_header(HEAD(server, "/keys/n"), "ETag", etag), "X-TTL", NULL);
    assert_body(POST(server, "/keys/n?incr=-10&min=0&max=0"), "0");

    keys_store(server, "/keys/n", "9223372036854775806");
    assert_out_of_range(POST(server, "/keys/n?incr=9&max=9223372036854775806"),
                        "9223372036854775806");
    assert_problem(POST(server, "/keys/n?incr=9&min=0"), 409, "overflow");
}

static void a_late_refund_leaves_a_counter_that_still_resets(void **state UNUSED)
{
    struct server *server = server_start();
    assert_body(POST(server, "/keys/quota?incr=-1"), "-1");
    assert_body(POST(server, "/keys/quota?incr=1&ttl=20ms"), "0");
    WAIT_UNTIL(!keys_exist(server, "/keys/quota"));
}

struct race {
    const struct server *server;
    _Atomic long taken, wrong;
    _Atomic int seen[RACERS * TRIES];
};

static void draw_on_the_quota(int index, void *shared)
{
    struct race *race = shared;
    for (int i = 0; i < TRIES; i++) {
        long amount = 1 + (index + i) % 7;
        const struct reply *reply = POST(race->server, text("/keys/n?incr=-%ld&min=0", amount));
        if (reply->status == 200) {
            race->taken += amount;
            race->wrong += strtol(reply->body, NULL, 10) < 0;
        } else {
            double left = cJSON_GetNumberValue(json_at(reply_json(reply), "value"));
            race->wrong += reply->status != 409 || !(left >= 0 && left < (double)amount);
        }
    }
}

static void racers_never_overdraw_a_counter_and_get_all_that_fits(void **state UNUSED)
{
    static struct race race;
    race.server = server_start();
    keys_store(race.server, "/keys/n", "2000");
    threads_race(RACERS, draw_on_the_quota, &race);
    assert_int_equal(race.wrong, 0);
    assert_int_equal(race.taken, 2000);
    assert_body(GET(race.server, "/keys/n"), "0");
}

static void ask_the_limiter(int index UNUSED, void *shared)
{
    struct race *race = shared;
    for (int i = 0; i < TRIES; i++) {
        const struct reply *reply = POST(race->server, "/keys/a?rate=1/1d&burst=500");
        double remaining = cJSON_GetNumberValue(json_at(reply_json(reply), "remaining"));
        if (reply->status == 200 && remaining >= 0 && remaining < 500)
            race->seen[(int)remaining]++;
        else
            race->wrong += reply->status != 429 || remaining != 0;
    }
}

static void racers_on_a_limiter_get_each_token_once(void **state UNUSED)
{
    static struct race race;
    race.server = server_start();
    threads_race(RACERS, ask_the_limiter, &race);
    assert_int_equal(race.wrong, 0);
    for (int remaining = 0; remaining < 500; remaining++)
        assert_int_equal(race.seen[remaining], 1);
}

static void a_limiter_says_what_is_left_and_when_to_come_back(void **state UNUSED)
{
    struct server *server = server_start("--default-ttl", "1ms");
    assert_body(POST(server, "/keys/first?rate=100/1m"), "{\"remaining\":99,\"reset\":0.600}\n");
    assert_body(POST(server, "/keys/a?rate=10/h&cost=0"), "{\"remaining\":10,\"reset\":0.000}\n");
    assert_false(keys_exist(server, "/keys/a"));

    double since = now_ms();
    assert_json(reply_json(POST(server, "/keys/a?rate=10/h&cost=8")), "remaining", "2");
    const struct reply *refusal =
        assert_problem(POST(server, "/keys/a?rate=10/h&cost=3"), 429, "rate_limited");
    assert_json(reply_json(refusal), "remaining", "2");
    double wait = json_number(reply_json(refusal), "retry_after");
    assert_true(wait <= 360 && wait >= 360 - (now_ms() - since) / 1000);
    assert_header(refusal, "Retry-After", text("%.0f", ceil(wait)));
    assert_json(reply_json(POST(server, "/keys/a?rate=10/h&cost=0")), "remaining", "2");
    assert_json(reply_json(POST(server, "/keys/a?rate=10/h&cost=2")), "remaining", "0");
    assert_countdown(HEAD(server, "/keys/a"), 3600, since);
}

static void a_limiter_lapses_when_its_bucket_is_full_again(void **state UNUSED)
{
    struct server *server = server_start();
    double since = now_ms();
    assert_status(POST(server, "/keys/a?rate=2/50ms&cost=2"), 200);
    WAIT_UNTIL(stats_number(server, "size") == 0);
    assert_true(now_ms() >= since + 50);
    assert_json(reply_json(POST(server, "/keys/a?rate=2/50ms")), "remaining", "1");
}

static void counting_that_makes_no_sense_is_refused_with_the_cause(void **state UNUSED)
{
    static const char *const refusals[][2] = {
        {"rate=10/1m&cost=11", "over the burst of 10"},
        {"rate=10/1m&burst=2&cost=3", "over the burst of 2"},
        {"rate=10", "100/1m"},
        {"rate=0/1m", "100/1m"},
        {"rate=10/0", "100/1m"},
        {"rate=1.5/1s", "100/1m"},
        {"rate=10/1m&burst=0", "burst"},
        {"rate=10/1m&cost=-1", "cost"},
        {"rate=1/365d&burst=11", "10 years"},
        {"rate=10/1m&ttl=1m", "ttl does not go with rate"},
        {"rate=10/1m&incr=1", "rate does not go with incr"},
        {"burst=5", "burst needs rate"},
        {"min=0", "min needs incr"},
        {"incr=1&min=5&max=4", "min is above max"},
    };
    struct server *server = server_start();
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        const struct reply *reply = POST(server, text("/keys/a?%s", refusals[i][0]));
        assert_contains(assert_problem(reply, 400, "bad_parameter")->body, refusals[i][1]);
    }
    assert_status(POST(server, "/keys/a?rate=1/1h"), 200);
    assert_problem(POST(server, "/keys/a?incr=1"), 409, "not_a_number");
    keys_store(server, "/keys/a", "5");
    assert_problem(POST(server, "/keys/a?rate=1/1h"), 409, "not_a_limiter");
    assert_body(GET(server, "/keys/a"), "5");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_sum_that_would_pass_a_bound_changes_nothing),
        TEST(a_late_refund_leaves_a_counter_that_still_resets),
        TEST(racers_never_overdraw_a_counter_and_get_all_that_fits),
        TEST(racers_on_a_limiter_get_each_token_once),
        TEST(a_limiter_says_what_is_left_and_when_to_come_back),
        TEST(a_limiter_lapses_when_its_bucket_is_full_again),
        TEST(counting_that_makes_no_sense_is_refused_with_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
