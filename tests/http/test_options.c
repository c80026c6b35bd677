// The command line and the environment, and how the program starts and stops.
#include "tests/support/support.h"

#include <signal.h>
#include <string.h>

static void assert_refused(struct outcome outcome, const char *culprit)
{
    CHECK(outcome.status == 2, "%s: exit status %d\n%s", culprit, outcome.status, outcome.output);
    assert_contains(outcome.output, culprit);
    CHECK(strchr(outcome.output, '\n') == strrchr(outcome.output, '\n'), "more than one line:\n%s",
          outcome.output);
}

static void help_and_version_exit_zero(void **state UNUSED)
{
    static const char *const options[] = {
        "--listen",          "--threads",      "--max-memory",   "--max-entries",
        "--clear-factor",    "--policy",       "--default-ttl",  "--max-value",
        "--max-connections", "--timeout",      "--event-buffer", "--token-file",
        "--read-token-file", "--access-file",  "--no-auth",      "--cors-origin",
        "--tls-cert",        "--tls-key",      "--data-dir",     "--log-level",
        "--log-format",      "--health-check", "LAPSE_",
    };
    struct outcome help = server_run("--help");
    assert_int_equal(help.status, 0);
    for (size_t i = 0; i < COUNT_OF(options); i++)
        assert_contains(help.output, options[i]);
    struct outcome version = server_run("--version");
    assert_int_equal(version.status, 0);
    assert_contains(version.output, LAPSE_VERSION);
}

static void a_bad_option_exits_2_with_one_line_that_names_it(void **state UNUSED)
{
    static const char *const cases[][2] = {
        {"--max-entries", "-1"},
        {"--max-entries", "1.5"},
        {"--max-entries", NULL},
        {"--clear-factor", "1"},
        {"--clear-factor", "-0.1"},
        {"--clear-factor", "nan"},
        {"--max-memory", "lots"},
        {"--max-memory", "99999999999999g"},
        {"--max-memory", ""},
        {"--policy", "fifo"},
        {"--threads", "0"},
        {"--default-ttl", "1,5"},
        {"--timeout", "-1"},
        {"--listen", "127.0.0.1:65536"},
        {"--log-level", "loud"},
        {"--log-format", "xml"},
        {"--max-entry", "5"},
        {"--token", "secret"},
        {"stray", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(server_run("LAPSE_LISTEN=127.0.0.1:0", cases[i][0], cases[i][1]),
                       cases[i][0]);
    assert_refused(server_run("LAPSE_LISTEN=127.0.0.1:0", "LAPSE_MAX_ENTRIES=many"),
                   "LAPSE_MAX_ENTRIES");
}

static void a_flag_wins_over_its_variable_and_strangers_are_ignored(void **state UNUSED)
{
    struct server *server =
        server_start("LAPSE_MAX_ENTRIES=5", "LAPSE_POLICY=s3fifo", "LAPSE_PORT=tcp://10.0.0.1:8080",
                     "LAPSE_SERVICE_HOST=10.0.0.1", "--max-entries=7");
    const cJSON *stats = reply_json(GET(server, "/stats"));
    assert_json(stats, "max_entries", "7");
    assert_json(stats, "policy", "\"s3fifo\"");
}

static void sizes_are_binary_in_every_spelling(void **state UNUSED)
{
    static const char *const spellings[] = {"1073741824", "1048576k", "1024m",
                                            "1024MB",     "1Gi",      "1GiB"};
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        assert_int_equal(stats_number(server_start("--max-memory", spellings[i]), "max_memory"),
                         1 << 30);
}

static void the_largest_value_follows_the_memory_limit(void **state UNUSED)
{
    assert_int_equal(stats_number(server_start("--max-memory", "1g"), "max_value"), 64 << 20);
    assert_int_equal(stats_number(server_start("--max-memory", "32m"), "max_value"), 8 << 20);
}

static void every_listener_serves_the_same_cache(void **state UNUSED)
{
    const char *path = text("%s/socket", scratch_directory());
    struct server *server =
        server_start("--listen", "127.0.0.1:0", "--listen", text("unix:%s", path));
    assert_contains(server_log(server), text("listening on unix:%s\n", path));
    keys_store(server, "/keys/a", "shared");
    assert_string_equal(
        run("curl", "-qsS", "--noproxy", "*", "--unix-socket", path, "http://localhost/keys/a")
            .output,
        "shared");
}

static void a_port_in_use_stops_the_start(void **state UNUSED)
{
    const char *address = text("127.0.0.1:%d", server_start()->port);
    struct outcome second = server_run("--listen", address);
    assert_in_range(second.status, 1, 2);
    assert_contains(second.output, address);
}

static void the_health_check_tells_a_live_server_from_none(void **state UNUSED)
{
    struct server *server = server_start();
    const char *listen = text("LAPSE_LISTEN=127.0.0.1:%d", server->port);
    assert_int_equal(server_run(listen, "--health-check").status, 0);
    server_stop(server);
    assert_int_equal(server_run(listen, "--health-check").status, 1);
}

static void an_interrupt_stops_it_cleanly_and_the_port_is_free_at_once(void **state UNUSED)
{
    struct server *server = server_start();
    kill(server->process.pid, SIGINT);
    assert_int_equal(process_wait(&server->process), 0);
    assert_int_equal(server_start("--listen", text("127.0.0.1:%d", server->port))->port,
                     server->port);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(help_and_version_exit_zero),
        TEST(a_bad_option_exits_2_with_one_line_that_names_it),
        TEST(a_flag_wins_over_its_variable_and_strangers_are_ignored),
        TEST(sizes_are_binary_in_every_spelling),
        TEST(the_largest_value_follows_the_memory_limit),
        TEST(every_listener_serves_the_same_cache),
        TEST(a_port_in_use_stops_the_start),
        TEST(the_health_check_tells_a_live_server_from_none),
        TEST(an_interrupt_stops_it_cleanly_and_the_port_is_free_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
