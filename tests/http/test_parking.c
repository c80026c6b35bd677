// What the server promises to any handler, seen through the one in stub.c.
#include "tests/support/slow.h"
#include "tests/support/support.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static int park(const struct server *server, const char *target)
{
    long long before = stats_number(server, "parked");
    int socket = raw_open(server, raw_request(text("GET %s", target)));
    WAIT_UNTIL(stats_number(server, "parked") == before + 1);
    return socket;
}

static void hang_up_abruptly(int socket)
{
    setsockopt(socket, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
               sizeof(struct linger));
    close(socket);
}

static void waits_end_in_the_order_of_their_times(void **state UNUSED)
{
    struct server *server = server_start("--threads", "1");
    int sockets[40];
    double started = now_ms();
    for (size_t i = 0; i < COUNT_OF(sockets); i++)
        sockets[i] = raw_open(server, raw_request(text("GET /wait?%zu", i * 17 % 40 * 5)));
    int lasting = raw_open(server, raw_request("GET /wait?3600000"));
    for (size_t delay = 0; delay < 40; delay++) {
        assert_body(raw_reply(sockets[delay * 33 % 40]), text("%zu", delay * 5));
        assert_true(now_ms() - started >= (double)delay * 5 - 1);
    }
    assert_false(raw_readable(lasting, 0));
    close(lasting);
    slow_close_all(sockets, COUNT_OF(sockets));
}

static void a_wait_ends_with_its_client_and_work_goes_on(void **state UNUSED)
{
    struct server *server = server_start("--threads", "1");
    static const char *const targets[] = {"/wait?a", "/await?b", "/work?c"};
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        close(park(server, targets[i]));
        WAIT_UNTIL(stats_number(server, "parked") == (i ? 2 * (long long)i - 1 : 0));
        hang_up_abruptly(park(server, targets[i]));
        WAIT_UNTIL(stats_number(server, "parked") == 2 * (long long)i);
    }
    assert_int_equal(stats_number(server, "finished"), 0);
    assert_status(GET(server, "/release"), 204);
    WAIT_UNTIL(stats_number(server, "parked") == 0 && stats_number(server, "connections") == 1);
    assert_int_equal(stats_number(server, "finished"), 4);
}

static void only_waits_are_woken_by_a_call_for_all_or_by_the_stop(void **state UNUSED)
{
    struct server *server = server_start("--threads", "3");
    int sockets[] = {park(server, "/await?kept"), park(server, "/wait?a"), park(server, "/wait?b")};
    assert_status(GET(server, "/wake-all"), 204);
    assert_body(raw_reply(sockets[1]), "a");
    assert_body(raw_reply(sockets[2]), "b");
    WAIT_UNTIL(stats_number(server, "parked") == 1);
    int last = park(server, "/wait?c");
    kill(server->process.pid, SIGTERM);
    assert_body(raw_reply(last), "c");
    assert_true(raw_closed(sockets[0]));
    close(last);
    slow_close_all(sockets, COUNT_OF(sockets));
    server_stop(server);
}

static void at_the_connection_limit_awaited_work_goes_last(void **state UNUSED)
{
    struct server *server = server_launch(WORDS("--max-connections", "2", "--threads", "1"), NULL);
    int sockets[3];
    static const char *const lines[] = {"GET /await?a", "GET /wait?b"};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        // Behind a request that is answered, so that the test knows that it has been read.
        sockets[i] = raw_open(server, text("%s%s", raw_request("GET /"), raw_request(lines[i])));
        assert_status(raw_reply(sockets[i]), 200);
        assert_false(raw_readable(sockets[i], 100));
    }
    sockets[2] = raw_open(server, raw_request("GET /release"));
    assert_status(raw_reply(sockets[2]), 204);
    assert_body(raw_reply(sockets[0]), "a");
    assert_true(raw_closed(sockets[1]));
    slow_close_all(sockets, COUNT_OF(sockets));
}

struct commits {
    const struct server *server;
    _Atomic int wrong;
};

static void commit_often(int index, void *shared)
{
    struct commits *commits = shared;
    for (int i = 0; i < 300; i++) {
        const char *query = text("%d-%d", index, i);
        commits->wrong += strcmp(GET(commits->server, text("/commit?%s", query))->body, query) != 0;
    }
}

static void brief_waits_lose_no_wake_up(void **state UNUSED)
{
    struct commits commits = {.server = server_start("--threads", "2")};
    threads_race(16, commit_often, &commits);
    assert_int_equal(commits.wrong, 0);
}

static void parked_requests_use_no_processor_time(void **state UNUSED)
{
    struct server *server = server_start("--threads", "1");
    int sockets[600];
    for (size_t i = 0; i < COUNT_OF(sockets); i++)
        sockets[i] = raw_open(server, raw_request(i % 2 ? "GET /wait?a" : "GET /await?a"));
    WAIT_UNTIL(stats_number(server, "parked") == COUNT_OF(sockets));
    double cpu_ms = server_cpu_ms(server);
    assert_false(raw_readable(sockets[0], 500));
    assert_in_range(server_cpu_ms(server) - cpu_ms, 0, 50);
    assert_status(GET(server, "/release"), 204);
    for (size_t i = 0; i < COUNT_OF(sockets); i++)
        assert_body(raw_reply(sockets[i]), "a");
    slow_close_all(sockets, COUNT_OF(sockets));
}

static void any_status_and_any_members_can_be_sent(void **state UNUSED)
{
    struct server *server = server_start();
    static const int statuses[] = {206, 307, 416, 418, 429, 599};
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        assert_string_equal(
            assert_status(GET(server, text("/status?%d", statuses[i])), statuses[i])->body, "body");
    const cJSON *problem = reply_json(assert_problem(GET(server, "/problem"), 409, "overflow"));
    assert_json(problem, "value", "-7");
    assert_json(problem, "left", "0.5");
}

int main(int argc UNUSED, char **argv)
{
    setenv("LAPSE_BINARY", text("%.*s/stub", (int)(strrchr(argv[0], '/') - argv[0]), argv[0]), 1);
    const struct CMUnitTest tests[] = {
        TEST(waits_end_in_the_order_of_their_times),
        TEST(a_wait_ends_with_its_client_and_work_goes_on),
        TEST(only_waits_are_woken_by_a_call_for_all_or_by_the_stop),
        TEST(at_the_connection_limit_awaited_work_goes_last),
        TEST(brief_waits_lose_no_wake_up),
        TEST(parked_requests_use_no_processor_time),
        TEST(any_status_and_any_members_can_be_sent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
