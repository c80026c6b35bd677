// Read-through: one caller loads a missing key while the others wait for it.
#include "tests/support/support.h"

#include <unistd.h>

enum {
    CROWD = 500
};

struct crowd {
    int sockets[CROWD];
    int count;
};

// The header that fills the lease which this reply granted.
static const char *lease_from(const struct reply *reply)
{
    const char *token = reply_header(assert_problem(reply, 404, "not_found"), "X-Lease");
    CHECK(token, "a miss came without a lease");
    return text("X-Lease: %s", token);
}

static struct crowd *crowd_ask(const struct server *server, int count)
{
    struct crowd *crowd = scratch_alloc(sizeof *crowd);
    for (; crowd->count < count; crowd->count++)
        crowd->sockets[crowd->count] = raw_open(server, raw_request("POST /keys/a?lease=1h"));
    WAIT_UNTIL(stats_number(server, "connections") > count);
    return crowd;
}

static int *crowd_find_answered(struct crowd *crowd)
{
    for (int i = 0; i < crowd->count; i++)
        if (raw_readable(crowd->sockets[i], 0))
            return &crowd->sockets[i];
    return NULL;
}

// Takes the first to be answered out of the crowd.
static const struct reply *crowd_next(struct crowd *crowd)
{
    int *answered;
    WAIT_UNTIL((answered = crowd_find_answered(crowd)));
    const struct reply *reply = raw_reply(*answered);
    close(*answered);
    *answered = crowd->sockets[--crowd->count];
    return reply;
}

static void assert_all_get(struct crowd *crowd, const char *value)
{
    while (crowd->count > 0)
        assert_body(crowd_next(crowd), value);
}

static void fill_for(struct crowd *crowd, const struct server *server, const char *lease)
{
    assert_status(PUT(server, "/keys/a", .body = "loaded", .headers = {lease}), 201);
    assert_all_get(crowd, "loaded");
}

static void a_miss_grants_a_lease_that_fills_once(void **state UNUSED)
{
    struct server *server = server_start();
    const char *lease = lease_from(POST(server, "/keys/a?lease=1h"));
    assert_int_equal(stats_number(server, "leases"), 1);
    assert_int_equal(stats_number(server, "size"), 0);
    assert_header(assert_status(GET(server, "/keys/a"), 404), "X-Lease", NULL);
    assert_problem(PUT(server, "/keys/b", .body = "0", .headers = {lease}), 412, "lease_lost");
    assert_problem(PUT(server, "/keys/a", .body = "0", .headers = {"X-Lease: 1234"}), 412,
                   "lease_lost");
    assert_problem(PUT(server, "/keys/a", .body = "0", .headers = {"X-Lease: no such"}), 412,
                   "lease_lost");

    double since = now_ms();
    assert_status(PUT(server, "/keys/a?ttl=10m", .body = "1", .headers = {lease}), 201);
    assert_problem(PUT(server, "/keys/a", .body = "2", .headers = {lease}), 412, "lease_lost");
    const struct reply *hit = assert_body(POST(server, "/keys/a?lease=1h"), "1");
    assert_countdown(assert_header(hit, "X-Lease", NULL), 600, since);
    assert_int_equal(stats_number(server, "leases"), 0);
}

static void of_a_crowd_one_loads_and_the_rest_get_its_value(void **state UNUSED)
{
    struct server *server = server_start("--threads", "4");
    struct crowd *crowd = crowd_ask(server, CROWD);
    fill_for(crowd, server, lease_from(crowd_next(crowd)));
}

static void if_the_holder_vanishes_one_waiter_inherits(void **state UNUSED)
{
    struct server *server = server_start("--threads", "4");
    const char *lapsed = lease_from(POST(server, "/keys/a?lease=300ms"));
    struct crowd *crowd = crowd_ask(server, CROWD - 1);
    const char *inherited = lease_from(crowd_next(crowd));
    assert_problem(PUT(server, "/keys/a", .body = "stale", .headers = {lapsed}), 412, "lease_lost");
    fill_for(crowd, server, inherited);
}

static void a_lease_that_is_given_up_or_deleted_passes_on(void **state UNUSED)
{
    struct server *server = server_start("--threads", "4");
    const char *first = lease_from(POST(server, "/keys/a?lease=1h"));
    struct crowd *crowd = crowd_ask(server, 20);
    assert_status(DELETE(server, "/keys/a", .headers = {first}), 204);
    const char *second = lease_from(crowd_next(crowd));
    assert_problem(DELETE(server, "/keys/a", .headers = {first}), 412, "lease_lost");

    assert_status(DELETE(server, "/keys/a"), 204);
    const char *third = lease_from(crowd_next(crowd));
    assert_problem(PUT(server, "/keys/a", .body = "stale", .headers = {second}), 412, "lease_lost");
    assert_status(DELETE(server, "/keys?prefix=a"), 200);
    assert_string_not_equal(third, first);
    fill_for(crowd, server, lease_from(crowd_next(crowd)));
}

static void any_write_or_delete_voids_the_lease(void **state UNUSED)
{
    static const struct request changes[] = {
        {.method = "PUT", .path = "/keys/a/b", .body = "1"},
        {.method = "POST", .path = "/keys/a/b?incr=1"},
        {.method = "POST",
         .path = "/batch/put",
         .body = "{\"entries\":[{\"key\":\"a/b\",\"value\":\"1\"}]}"},
        {.method = "DELETE", .path = "/keys/a/b"},
        {.method = "POST", .path = "/batch/delete", .body = "{\"keys\":[\"a/b\"]}"},
        {.method = "DELETE", .path = "/keys?prefix=a/"},
        {.method = "DELETE", .path = "/keys?all=true"},
    };
    struct server *server = server_start();
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        const char *lease = lease_from(POST(server, "/keys/a/b?lease=1h&wait=0"));
        assert_in_range(http_send(server, &changes[i])->status, 200, 204);
        assert_problem(PUT(server, "/keys/a/b", .body = "stale", .headers = {lease}), 412,
                       "lease_lost");
        assert_status(DELETE(server, "/keys/a/b"), 204);
    }
    const char *lease = lease_from(POST(server, "/keys/a/b?lease=1h&wait=0"));
    assert_status(DELETE(server, "/keys?prefix=b"), 200);
    assert_status(PUT(server, "/keys/a/b", .body = "fresh", .headers = {lease}), 201);
}

static void waiters_get_a_value_stored_without_the_lease(void **state UNUSED)
{
    struct server *server = server_start();
    lease_from(POST(server, "/keys/a?lease=1h"));
    struct crowd *crowd = crowd_ask(server, 5);
    keys_store(server, "/keys/a", "direct");
    assert_all_get(crowd, "direct");
}

static void a_lease_lapses_with_nobody_waiting(void **state UNUSED)
{
    struct server *server = server_start();
    const char *lease = lease_from(POST(server, "/keys/a?lease=1ms"));
    sleep_ms(5);
    assert_problem(PUT(server, "/keys/a", .body = "late", .headers = {lease}), 412, "lease_lost");
    assert_string_not_equal(lease_from(POST(server, "/keys/a?lease=1ms&wait=0")), lease);
    WAIT_UNTIL(stats_number(server, "leases") == 0);
}

static void a_wait_that_runs_out_says_when_to_retry(void **state UNUSED)
{
    static const struct {
        const char *query;
        int least_ms;
    } waits[] = {{"lease=1h&wait=0", 0}, {"lease=1h&wait=60ms", 60}, {"lease=40ms", 80}};
    struct server *server = server_start();
    lease_from(POST(server, "/keys/a?lease=1h"));
    for (size_t i = 0; i < COUNT_OF(waits); i++) {
        double since = now_ms();
        const struct reply *reply = POST(server, text("/keys/a?%s", waits[i].query));
        assert_non_null(reply_header(assert_problem(reply, 503, "wait_timeout"), "Retry-After"));
        assert_true(now_ms() - since >= waits[i].least_ms - 1);
    }
}

static void a_waiter_that_hung_up_inherits_nothing(void **state UNUSED)
{
    struct server *server = server_start();
    const char *lease = lease_from(POST(server, "/keys/a?lease=1h"));
    struct crowd *crowd = crowd_ask(server, 10);
    for (int i = 0; i < crowd->count; i++)
        close(crowd->sockets[i]);
    WAIT_UNTIL(stats_number(server, "connections") == 1);
    assert_status(DELETE(server, "/keys/a", .headers = {lease}), 204);
    lease_from(POST(server, "/keys/a?lease=1h&wait=0"));
}

static void a_request_behind_a_waiter_is_answered_after_it(void **state UNUSED)
{
    struct server *server = server_start();
    lease_from(POST(server, "/keys/a?lease=1h"));
    int socket = raw_open(
        server, text("%s%s", raw_request("POST /keys/a?lease=1h"), raw_request("GET /keys/b")));
    assert_false(raw_readable(socket, 30));
    keys_store(server, "/keys/a", "1");
    assert_body(raw_reply(socket), "1");
    assert_status(raw_reply(socket), 404);
    close(socket);
}

static void bad_lease_requests_are_refused(void **state UNUSED)
{
    static const char *const queries[] = {"lease=0", "lease=61m", "lease=", "lease=1&wait=-1",
                                          "wait=1"};
    struct server *server = server_start();
    for (size_t i = 0; i < COUNT_OF(queries); i++)
        assert_status(POST(server, text("/keys/a?%s", queries[i])), 400);
    assert_status(GET(server, "/keys/a?lease=1"), 400);
    assert_int_equal(stats_number(server, "leases"), 0);
}

static void stopping_ends_streams_and_waits(void **state UNUSED)
{
    struct server *server = server_start("--threads", "4");
    struct stream *stream = stream_open(server, "/events");
    assert_event(stream, "ready");
    lease_from(POST(server, "/keys/a?lease=1h"));
    struct crowd *crowd = crowd_ask(server, 20);
    sleep_ms(100);
    assert_null(crowd_find_answered(crowd));
    server_stop(server);
    while (crowd->count > 0)
        assert_problem(crowd_next(crowd), 503, "stopping");
    while (stream_next(stream))
        continue;
    assert_true(stream_ended(stream));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_miss_grants_a_lease_that_fills_once),
        TEST(of_a_crowd_one_loads_and_the_rest_get_its_value),
        TEST(if_the_holder_vanishes_one_waiter_inherits),
        TEST(a_lease_that_is_given_up_or_deleted_passes_on),
        TEST(any_write_or_delete_voids_the_lease),
        TEST(waiters_get_a_value_stored_without_the_lease),
        TEST(a_lease_lapses_with_nobody_waiting),
        TEST(a_wait_that_runs_out_says_when_to_retry),
        TEST(a_waiter_that_hung_up_inherits_nothing),
        TEST(a_request_behind_a_waiter_is_answered_after_it),
        TEST(bad_lease_requests_are_refused),
        TEST(stopping_ends_streams_and_waits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
