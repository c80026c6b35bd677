// What pins and jobs mean for the embedded store's limits.
#include "tests/support/support.h"

#include "tests/support/jobs.h"

#define CREATES .headers = {"If-None-Match: *"}

static void fill_twice_over(const struct server *server)
{
    long long before = stats_number(server, "evictions.capacity");
    keys_fill(server, "page/", 2000, text_repeat("p", 1000), "1h");
    assert_true(stats_number(server, "evictions.capacity") > before + 500);
}

static void the_recipes_of_the_first_release_outlast_any_traffic(void **state UNUSED)
{
    static const char *const policies[] = {"lru", "s3fifo"};
    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        struct server *server = server_start("--max-memory", "1m", "--policy", policies[i]);
        assert_status(PUT(server, "/keys/lock?ttl=1h", CREATES), 201);
        assert_body(POST(server, "/keys/rate?incr=1&ttl=1h"), "1");
        assert_status(POST(server, "/keys/bucket?rate=1/1h"), 200);
        keys_store(server, "/keys/pinned?pin=true", "1");
        keys_store(server, "/keys/timer?ttl=1h&queue=q", "1");
        keys_store(server, "/keys/plain?ttl=1h", "1");
        jobs_make(server, "q", "job", 1);
        fill_twice_over(server);

        assert_status(PUT(server, "/keys/lock?ttl=1h", CREATES), 412);
        assert_body(POST(server, "/keys/rate?incr=1&ttl=1h"), "2");
        assert_status(POST(server, "/keys/bucket?rate=1/1h"), 429);
        assert_true(keys_exist(server, "/keys/pinned") && keys_exist(server, "/keys/timer"));
        assert_json(jobs_claim_one(server, "q", "wait=0"), "key", "\"job0\"");
        assert_false(keys_exist(server, "/keys/plain"));
    }
}

static void check_a_full_share(const struct server *server, const char *figure, long long share)
{
    const char *value = text_repeat("v", 1000);
    keys_store(server, "/keys/plain", value);
    const struct reply *refusal = keys_fill_with(
        server, "job", 2000, text("\"value\":\"%s\",\"expires\":1,\"queue\":\"q\"", value));
    assert_contains(assert_problem(refusal, 507, "no_room")->body, "Acknowledge jobs");
    int stored = (int)json_number(reply_json(refusal), "stored");
    assert_in_range(stats_number(server, figure), share - share / 100, share);

    assert_problem(PUT(server, "/keys/more?pin=true", .body = text("%s%s", value, value)), 507,
                   "no_room");
    assert_problem(PUT(server, "/keys/plain?ttl=1h&queue=q", .body = text("%s+", value)), 507,
                   "no_room");
    assert_false(keys_exist(server, "/keys/more"));
    assert_body(GET(server, "/keys/plain"), value);
    // A pin that was not asked for is no reason to refuse.
    assert_status(PUT(server, "/keys/lock?ttl=1h", CREATES), 201);
    assert_header(HEAD(server, "/keys/lock"), "X-Pinned", NULL);
    fill_twice_over(server);

    WAIT_UNTIL(jobs_count(server, "q", "ready") == stored);
    jobs_acknowledge(server, "q", jobs_claim(server, "q", "limit=5"));
    assert_status(PUT(server, "/keys/more?pin=true", .body = text("%s%s", value, value)), 201);
    assert_int_equal(jobs_count(server, "q", "ready"), stored - 5);
}

static void with_three_quarters_of_the_memory_pinned_only_plain_writes_go_on(void **state UNUSED)
{
    check_a_full_share(server_start("--max-memory", "1m"), "pinned.bytes", 3 * MIB / 4);
}

static void the_same_holds_for_the_entry_limit(void **state UNUSED)
{
    check_a_full_share(server_start("--max-entries", "400"), "pinned.size", 300);
}

static void pins_are_given_unasked_up_to_a_quarter_of_the_limits(void **state UNUSED)
{
    struct server *server = server_start("--max-entries", "100");
    for (int i = 0; i < 200; i++)
        assert_body(POST(server, text("/keys/%d?incr=1&ttl=1h", i)), "1");
    assert_int_equal(stats_number(server, "pinned.size"), 25);
    assert_contains(GET(server, "/metrics")->body, "\nlapse_pinned_entries 25\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_recipes_of_the_first_release_outlast_any_traffic),
        TEST(with_three_quarters_of_the_memory_pinned_only_plain_writes_go_on),
        TEST(the_same_holds_for_the_entry_limit),
        TEST(pins_are_given_unasked_up_to_a_quarter_of_the_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
