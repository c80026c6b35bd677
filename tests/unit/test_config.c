// Options, and the defaults that follow from the machine and its control groups.
#include <sys/stat.h>
#include <unistd.h>

#include "service/base/log.h"
#include "service/config/config.h"
#include "tests/unit/fixture.h"

static struct config config;
static const struct machine large = {.memory_bytes = 64 * GIB, .cpus = 16, .descriptors = 1000000};

static void release(void *read)
{
    config_free(read);
}

// Words are separated by spaces, and those that begin with LAPSE_ are variables.
static bool configure(struct machine machine, const char *line)
{
    char *argv[64] = {"lapse"}, *rest = text("%s", line);
    int argc = 1, count = 0;
    // The test's own variables must neither count nor be lost.
    char *variables[64] = {0}, **outer = environ;
    environ = variables;
    for (char *word; (word = strtok_r(rest, " ", &rest));) {
        if (text_starts_with(text_of(word), TEXT("LAPSE_")))
            variables[count++] = word;
        else
            argv[argc++] = word;
    }
    log_configure(LOG_ERROR, LOG_TEXT);
    config_free(scratch_keep(&config, release));
    bool is_valid = config_parse(&config, argc, argv) && config_complete(&config, &machine);
    environ = outer;
    return is_valid;
}

#define assert_accepted(machine, line) CHECK(configure(machine, line), "%s", config.error)

static const char *addresses(void)
{
    const char *all = "";
    for (size_t i = 0; i < config.listen.count; i++) {
        char one[ADDRESS_TEXT_MAX];
        address_format(&config.listen.items[i], one);
        all = text("%s%s%s", all, i ? " " : "", one);
    }
    return all;
}

static void defaults_on_a_large_machine(void **state UNUSED)
{
    assert_accepted(large, "");
    assert_string_equal(addresses(), "127.0.0.1:8080 [::1]:8080");
    assert_int_equal(config.threads, 16);
    assert_int_equal(config.max_memory, 16 * GIB);
    assert_int_equal(config.max_value, 64 * MIB);
    assert_int_equal(config.event_buffer, 16 * MIB);
    assert_int_equal(config.max_connections, 10000);
    assert_int_equal(config.timeout_ms, 75000);
    assert_int_equal(config.clear_factor, 10000000);
    assert_int_equal(config.max_entries + config.default_ttl_ms, 0);
    assert_int_equal(config.policy, CACHE_LRU);
}

static void defaults_fit_the_container(void **state UNUSED)
{
    struct machine machine = large;
    for (uint64_t limit = 32 * MIB; limit < 64 * GIB; limit += limit / 2) {
        machine.container = (struct container_limits){limit, 2};
        assert_accepted(machine, "");
        assert_int_equal(config.threads, 2);
        assert_in_range(config.max_memory, limit / 5, limit * 6 / 10);
        uint64_t promised = config.max_memory * 115 / 100 + 16 * MIB,
                 budget = config.max_memory / 4;
        assert_in_range(promised + budget + config.event_buffer + config.max_connections * 64 * KIB,
                        0, limit);
    }
    machine.container = (struct container_limits){128 * GIB, 64};
    machine.descriptors = 1024;
    assert_accepted(machine, "");
    assert_int_equal(config.max_memory, 16 * GIB);
    assert_int_equal(config.threads, 16);
    assert_in_range(config.max_connections, 512, 1000);
}

static void a_flag_beats_its_variable(void **state UNUSED)
{
    assert_accepted(large, "LAPSE_MAX_MEMORY=nonsense LAPSE_POLICY=s3fifo LAPSE_LISTEN=1 "
                           "LAPSE_THREADS= LAPSE_PORT=tcp://10.0.0.1:80 --max-memory=40m "
                           "--listen 127.0.0.1:2 --listen unix:/run/a");
    assert_int_equal(config.policy, CACHE_S3FIFO);
    assert_string_equal(addresses(), "127.0.0.1:2 unix:/run/a");
    assert_int_equal(config.max_value, 10 * MIB);
    assert_int_equal(config.event_buffer, 4 * MIB);

    assert_accepted(large, "LAPSE_LISTEN=:1,[::1]:2 LAPSE_NO_AUTH=true");
    assert_string_equal(addresses(), "0.0.0.0:1 [::]:1 [::1]:2");
}

static void a_refusal_is_one_line_that_names_the_option(void **state UNUSED)
{
    static const char *const cases[][2] = {
        {"--max-memroy 1g", "--max-memroy"},
        {"--max-memory", "--max-memory"},
        {"--max-memory --threads 1", "--max-memory"},
        {"--max-memory 64", "--max-memory"},
        {"LAPSE_MAX_MEMORY=1\nx", "LAPSE_MAX_MEMORY"},
        {"--threads 0", "--threads"},
        {"--clear-factor 1", "--clear-factor"},
        {"--policy lfu", "--policy"},
        {"--timeout 0", "--timeout"},
        {"--max-memory 4m --max-value 1025k", "--max-value"},
        {"--max-memory 10m --event-buffer 1025k", "--event-buffer"},
        {"--listen localhost:65536", "--listen"},
        {"--listen ::1:80", "--listen"},
        {"--listen :8080", "--no-auth"},
        {"LAPSE_TOKEN= --listen :8080", "LAPSE_TOKEN"},
        {"LAPSE_TOKEN=a --no-auth", "--no-auth"},
        {"LAPSE_READ_TOKEN=a", "--token-file"},
        {"--cors-origin app.example", "--cors-origin"},
        {"--tls-cert=", "--tls-cert"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        CHECK(!configure(large, cases[i][0]) && strstr(config.error, cases[i][1]) &&
                  !strchr(config.error, '\n'),
              "%s: \"%s\"", cases[i][0], config.error);
}

static void
token_files_add_up_to_a_limit_and_a_token_in_their_place_is_never_shown(void **state UNUSED)
{
    const char *option = text(" --token-file %s", scratch_file("sesame"));
    assert_accepted(large, text("--listen :1%s", text_repeat(option, CONFIG_FILES_MAX)));
    assert_int_equal(config.tokens[TOKENS_ADMIN].count, CONFIG_FILES_MAX);
    assert_false(configure(large, text_repeat(option, CONFIG_FILES_MAX + 1)));
    assert_non_null(strstr(config.error, "the limit is 8"));
    assert_false(configure(large, "--token-file sesame"));
    assert_null(strstr(config.error, "sesame"));
}

// A scope that no interface has fails as a name does, without asking a name server.
static void only_an_address_that_does_not_resolve_is_worth_another_try(void **state UNUSED)
{
    assert_false(configure(large, "--listen [fe80::1%absent0]:8080"));
    assert_true(config.may_work_later);
    assert_false(configure(large, "--listen localhost:http"));
    assert_false(config.may_work_later);
}

static void write_file(char *path, const char *contents)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    fprintf(file, "%s\n", contents);
    fclose(file);
}

// `files` holds names under /sys/fs/cgroup, each followed by its contents.
static void check_limits(uint64_t memory_bytes, uint64_t cpus, const char *groups,
                         const char *const *files)
{
    const char *root = scratch_directory();
    write_file(text("%s/proc/self/cgroup", root), groups);
    for (; *files; files += 2)
        write_file(text("%s/sys/fs/cgroup/%s", root, files[0]), files[1]);
    struct container_limits limits = container_read_limits(root);
    assert_int_equal(limits.memory_bytes, memory_bytes);
    assert_int_equal(limits.cpus, cpus);
}

#define FILES(...) ((const char *const[]){__VA_ARGS__, NULL})

static void control_groups_of_version_2(void **state UNUSED)
{
    check_limits(256 * MIB, 2, "0::/",
                 FILES("memory.max", "268435456", "cpu.max", "150000 100000"));
    check_limits(0, 0, "0::/", FILES("memory.max", "max", "cpu.max", "max 100000"));
    check_limits(900, 0, "0::/", FILES("memory.max", "max", "memory.high", "900"));
    // The tightest ancestor binds, and a sibling does not.
    check_limits(1000, 1, "0::/pod/app",
                 FILES("pod/memory.max", "1000", "pod/app/memory.max", "2000",
                       "pod/other/memory.max", "5", "pod/cpu.max", "400000 100000",
                       "pod/app/cpu.max", "1000 100000"));
}

static void control_groups_of_version_1(void **state UNUSED)
{
    const char *groups = "5:cpuset:/x\n4:cpu,cpuacct:/docker/1\n3:memory:/docker/1\n0::/";
    // Inside a container its own group is mounted as the root.
    check_limits(64 * MIB, 3, groups,
                 FILES("memory/memory.limit_in_bytes", "67108864", "cpu/cpu.cfs_quota_us", "300000",
                       "cpu/cpu.cfs_period_us", "100000"));
    // Only this file shows the limit of an ancestor that is not mounted.
    check_limits(4096, 0, groups,
                 FILES("memory/memory.limit_in_bytes", "9223372036854771712", "memory/memory.stat",
                       "cache 5\nhierarchical_memory_limit 4096\nhierarchical_memsw_limit 7"));
    check_limits(0, 0, groups,
                 FILES("memory/docker/1/memory.limit_in_bytes", "9223372036854771712",
                       "cpu/docker/1/cpu.cfs_quota_us", "-1", "cpu/docker/1/cpu.cfs_period_us",
                       "100000"));
}

static void missing_or_garbled_files_are_no_limit(void **state UNUSED)
{
    assert_int_equal(container_read_limits(scratch_directory()).memory_bytes, 0);
    check_limits(0, 0, "garbage\n\n0::/", FILES("memory.max", "", "cpu.max", "100000 0"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(defaults_on_a_large_machine),
        TEST(defaults_fit_the_container),
        TEST(a_flag_beats_its_variable),
        TEST(a_refusal_is_one_line_that_names_the_option),
        TEST(token_files_add_up_to_a_limit_and_a_token_in_their_place_is_never_shown),
        TEST(only_an_address_that_does_not_resolve_is_worth_another_try),
        TEST(control_groups_of_version_2),
        TEST(control_groups_of_version_1),
        TEST(missing_or_garbled_files_are_no_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
