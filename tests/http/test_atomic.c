// Conditions, takes and counters, alone and with many clients racing.
#include "tests/support/support.h"

#include <stdatomic.h>
#include <stdlib.h>

enum {
    RACERS = 64,
    INCREMENTS = 40,
    SWAPS = 2,
    CONTESTS = 20
};

struct race {
    const struct server *server;
    atomic_int surprises;
    // How often each outcome came up: a counter's value, or the winning of a contest.
    atomic_int tally[RACERS * INCREMENTS];
};

static void assert_each_came_up_once(struct race *race, int outcomes)
{
    assert_int_equal(race->surprises, 0);
    for (int i = 0; i < outcomes; i++)
        assert_int_equal(race->tally[i], 1);
}

static void a_read_with_the_current_etag_is_not_modified(void **state UNUSED)
{
    struct server *server = server_start();
    const char *etag = keys_store(server, "/keys/a?ttl=1h", "value");
    const char *const matching[] = {etag, "*", text("W/%s", etag),
                                    text("\"a,b\", %s ,\"c\"", etag)};
    for (size_t i = 0; i < COUNT_OF(matching); i++) {
        const struct reply *reply =
            GET(server, "/keys/a", .headers = {text("If-None-Match: %s", matching[i])});
        assert_header(assert_status(reply, 304), "ETag", etag);
        assert_true(keys_seconds_left(reply) > 0);
    }
    assert_body(GET(server, "/keys/a", .headers = {"If-None-Match: \"other\""}), "value");
    assert_problem(GET(server, "/keys/a", .headers = {"If-Match: \"other\""}), 412,
                   "precondition_failed");
    assert_status(GET(server, "/keys/b", .headers = {"If-None-Match: *"}), 404);
}

static void every_write_honours_conditions(void **state UNUSED)
{
    static const struct {
        struct request request;
        int status;
    } writes[] = {
        {{.method = "PUT", .path = "/keys/a", .body = "2"}, 204},
        {{.method = "PUT", .path = "/keys/a?ttl=keep", .body = "2"}, 204},
        {{.method = "POST", .path = "/keys/a", .body = "2"}, 204},
        {{.method = "POST", .path = "/keys/a?incr=1"}, 200},
        {{.method = "PATCH", .path = "/keys/a?ttl=1h"}, 204},
        {{.method = "DELETE", .path = "/keys/a"}, 204},
        {{.method = "DELETE", .path = "/keys/a?return=value"}, 200},
    };
    struct server *server = server_start();
    for (size_t i = 0; i < COUNT_OF(writes); i++) {
        const char *stale = keys_store(server, "/keys/a", "1");
        const char *etag = keys_store(server, "/keys/a", "1");
        const char *const failing[] = {text("If-Match: %s", stale), text("If-Match: W/%s", etag),
                                       "If-None-Match: *",
                                       text("If-None-Match: %s, %s", stale, etag)};
        struct request request = writes[i].request;
        for (size_t j = 0; j < COUNT_OF(failing); j++) {
            request.headers[0] = failing[j];
            assert_problem(http_send(server, &request), 412, "precondition_failed");
        }
        assert_header(assert_header(GET(server, "/keys/a"), "ETag", etag), "X-TTL", NULL);
        request.headers[0] = text("If-Match: %s, %s", stale, etag);
        request.headers[1] = text("If-None-Match: %s", stale);
        assert_status(http_send(server, &request), writes[i].status);
    }
}

static void a_garbled_condition_never_lets_a_write_through(void **state UNUSED)
{
    static const char *const garbled[] = {"If-Match;", "If-Match: \"", "If-Match: unquoted",
                                          "If-Match: ,"};
    struct server *server = server_start();
    keys_store(server, "/keys/a", "old");
    for (size_t i = 0; i < COUNT_OF(garbled); i++)
        assert_in_range(PUT(server, "/keys/a", .body = "new", .headers = {garbled[i]})->status, 400,
                        412);
    assert_body(GET(server, "/keys/a"), "old");
}

static void conditions_on_an_absent_key(void **state UNUSED)
{
    struct server *server = server_start();
    assert_status(PUT(server, "/keys/a", .body = "1", .headers = {"If-Match: *"}), 412);
    assert_status(POST(server, "/keys/a?incr=1", .headers = {"If-Match: *"}), 412);
    assert_status(DELETE(server, "/keys/a", .headers = {"If-Match: \"gone\""}), 412);
    assert_status(PATCH(server, "/keys/a?ttl=1", .headers = {"If-Match: *"}), 404);
    assert_status(DELETE(server, "/keys/a?return=value", .headers = {"If-Match: *"}), 404);
    assert_status(PUT(server, "/keys/a", .body = "1", .headers = {"If-None-Match: *"}), 201);
    assert_status(PUT(server, "/keys/a", .body = "2", .headers = {"If-Match: *"}), 204);
}

static void an_etag_is_not_reused_after_a_delete_or_a_restart(void **state UNUSED)
{
    struct server *server = server_start();
    const char *first = keys_store(server, "/keys/a", "same");
    assert_status(DELETE(server, "/keys/a"), 204);
    assert_string_not_equal(keys_store(server, "/keys/a", "same"), first);
    assert_string_not_equal(keys_store(server_start(), "/keys/a", "same"), first);
}

static void a_take_answers_as_a_read_does(void **state UNUSED)
{
    struct server *server = server_start();
    const struct reply *put =
        PUT(server, "/keys/a?ttl=1h", .body = "[]", .headers = {"Content-Type: application/json"});
    assert_problem(DELETE(server, "/keys/a?return=all"), 400, "bad_parameter");
    const struct reply *taken = assert_body(DELETE(server, "/keys/a?return=value"), "[]");
    assert_header(taken, "Content-Type", "application/json");
    assert_header(taken, "ETag", reply_header(put, "ETag"));
    assert_problem(DELETE(server, "/keys/a?return=value"), 404, "not_found");
}

static void assert_sum(const struct server *server, const char *step, const char *sum)
{
    const struct reply *reply = assert_status(POST(server, text("/keys/n?incr=%s", step)), 200);
    assert_header(reply, "Content-Type", "application/json");
    assert_non_null(reply_json(reply));
    assert_int_equal(strtoll(reply->body, NULL, 10), strtoll(sum, NULL, 10));
    assert_body(GET(server, "/keys/n"), sum);
}

static void counters_cover_the_signed_64_bit_range(void **state UNUSED)
{
    struct server *server = server_start();
    assert_sum(server, "5", "5");
    assert_sum(server, "-7", "-2");
    assert_sum(server, "0", "-2");
    keys_store(server, "/keys/n", "  41 \r\n");
    assert_sum(server, "1", "42");
    assert_sum(server, "9223372036854775765", "9223372036854775807");
    assert_problem(POST(server, "/keys/n?incr=1"), 409, "overflow");
    assert_sum(server, "-9223372036854775808", "-1");
    assert_sum(server, "-9223372036854775807", "-9223372036854775808");
    assert_problem(POST(server, "/keys/n?incr=-1"), 409, "overflow");
}

static void counters_refuse_what_is_not_an_integer(void **state UNUSED)
{
    static const char *const others[] = {"",     "abc", "1.5", "1e3",
                                         "0x10", "1x",  "-",   "9223372036854775808"};
    struct server *server = server_start();
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        assert_problem(POST(server, text("/keys/absent?incr=%s", others[i])), 400, "bad_parameter");
        keys_store(server, "/keys/n", others[i]);
        assert_status(POST(server, "/keys/n?incr=1"), 409);
        assert_body(GET(server, "/keys/n"), others[i]);
    }
    assert_status(PUT(server, "/keys/n", .body = "1\0002", .size = 3), 204);
    assert_problem(POST(server, "/keys/n?incr=1"), 409, "not_a_number");
    assert_problem(POST(server, "/keys/absent?incr=1&lease=1"), 400, "bad_parameter");
    assert_false(keys_exist(server, "/keys/absent"));
}

static void a_counter_takes_a_ttl_only_while_it_has_no_deadline(void **state UNUSED)
{
    struct server *server = server_start();
    double since = now_ms();
    assert_countdown(POST(server, "/keys/n?incr=1&ttl=10m"), 600, since);
    assert_countdown(POST(server, "/keys/n?incr=1&ttl=1h"), 600, since);
    keys_store(server, "/keys/n", "1");
    assert_header(assert_status(POST(server, "/keys/n?incr=1"), 200), "X-TTL", NULL);
    assert_countdown(POST(server, "/keys/n?incr=1&ttl=1h"), 3600, since);
}

// A double holds only every other integer from 2^53 on.
static const long long count_from = (1LL << 53) - RACERS * INCREMENTS / 2;

static void increment(int index UNUSED, void *shared)
{
    struct race *race = shared;
    for (int i = 0; i < INCREMENTS; i++) {
        long long turn =
            strtoll(POST(race->server, "/keys/n?incr=1")->body, NULL, 10) - count_from - 1;
        if (turn >= 0 && turn < (long long)COUNT_OF(race->tally))
            race->tally[turn]++;
        else
            race->surprises++;
    }
}

static void racing_increments_add_up_exactly(void **state UNUSED)
{
    struct race race = {.server = server_start("--threads", "4")};
    keys_store(race.server, "/keys/n", text("%lld", count_from));
    threads_race(RACERS, increment, &race);
    assert_each_came_up_once(&race, COUNT_OF(race.tally));
    assert_body(GET(race.server, "/keys/n"),
                text("%lld", count_from + (long long)COUNT_OF(race.tally)));
}

static void compare_and_swap(int index UNUSED, void *shared)
{
    struct race *race = shared;
    for (int done = 0; done < SWAPS && !race->surprises; scratch_clear()) {
        const struct reply *got = GET(race->server, "/keys/n");
        long seen = strtol(got->body, NULL, 10);
        int status = PUT(race->server, "/keys/n", .body = text("%ld", seen + 1),
                         .headers = {text("If-Match: %s", reply_header(got, "ETag"))})
                         ->status;
        done += status == 204;
        race->surprises += got->status != 200 || (status != 204 && status != 412);
    }
}

static void compare_and_swap_loses_no_update(void **state UNUSED)
{
    struct race race = {.server = server_start("--threads", "4")};
    keys_store(race.server, "/keys/n", "0");
    threads_race(RACERS, compare_and_swap, &race);
    assert_int_equal(race.surprises, 0);
    assert_body(GET(race.server, "/keys/n"), text("%d", RACERS * SWAPS));
}

static void create_or_take(int index UNUSED, void *shared)
{
    struct race *race = shared;
    for (int i = 0; i < CONTESTS; i++) {
        int created =
            PUT(race->server, text("/keys/lock%d", i), .body = "1", .headers = {"If-None-Match: *"})
                ->status;
        int taken = DELETE(race->server, text("/keys/token%d?return=value", i))->status;
        race->tally[i] += created == 201;
        race->tally[CONTESTS + i] += taken == 200;
        race->surprises += (created != 201 && created != 412) || (taken != 200 && taken != 404);
    }
}

static void a_take_and_a_create_each_have_one_winner(void **state UNUSED)
{
    struct race race = {.server = server_start("--threads", "4")};
    keys_fill(race.server, "token", CONTESTS, "1", "1h");
    threads_race(RACERS, create_or_take, &race);
    assert_each_came_up_once(&race, 2 * CONTESTS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_read_with_the_current_etag_is_not_modified),
        TEST(every_write_honours_conditions),
        TEST(a_garbled_condition_never_lets_a_write_through),
        TEST(conditions_on_an_absent_key),
        TEST(an_etag_is_not_reused_after_a_delete_or_a_restart),
        TEST(a_take_answers_as_a_read_does),
        TEST(counters_cover_the_signed_64_bit_range),
        TEST(counters_refuse_what_is_not_an_integer),
        TEST(a_counter_takes_a_ttl_only_while_it_has_no_deadline),
        TEST(racing_increments_add_up_exactly),
        TEST(compare_and_swap_loses_no_update),
        TEST(a_take_and_a_create_each_have_one_winner),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
