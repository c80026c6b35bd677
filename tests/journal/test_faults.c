// A disk that is full, failing or slow, and a crash at each step of a compaction.
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <unistd.h>

#include "service/base/macros.h"
#include "tests/journal/store.h"

static const char *directory, *faults;

static struct server *start_on_bad_disk(void)
{
    directory = scratch_directory();
    faults = scratch_directory();
    return server_start(text("DISK_FAULTS=%s", faults), "--data-dir", directory);
}

static void inject(const char *fault, int number)
{
    const char *digits = text("%d", number);
    store_write(text("%s/%s", faults, fault), digits, strlen(digits));
}

static void lift(const char *fault)
{
    assert_return_code(unlink(text("%s/%s", faults, fault)), 0);
}

static void store_samples(const struct server *server)
{
    keys_store(server, "/keys/kept", "1");
    keys_store(server, "/keys/deleted", "2");
    assert_status(DELETE(server, "/keys/deleted"), 204);
}

static void assert_samples(const struct server *server)
{
    assert_body(GET(server, "/keys/kept"), "1");
    assert_false(keys_exist(server, "/keys/deleted"));
}

static void assert_refuses_writes(const struct server *server)
{
    assert_problem(PUT(server, "/keys/kept", .body = "3"), 507, "storage_failed");
    assert_problem(PATCH(server, "/keys/kept?ttl=1ms"), 507, "storage_failed");
    assert_problem(POST(server, "/keys/kept?incr=1"), 507, "storage_failed");
    const char *batch = "{\"entries\":[{\"key\":\"deleted\",\"value\":\"4\"}]}";
    assert_json(reply_json(assert_status(POST(server, "/batch/put", .body = batch), 507)), "stored",
                "0");
    assert_samples(server);
    assert_false(store_is_writable(server));
    assert_true(stats_number(server, "journal.errors") > 0);
    assert_contains(server_log(server), "writes are refused");
}

// With no write to prompt it. Returns the server that follows a crash.
static struct server *assert_heals(struct server *server)
{
    WAIT_UNTIL(store_is_writable(server));
    keys_store(server, "/keys/later", "5");
    server_kill(server);
    server = store_start(directory);
    assert_samples(server);
    assert_body(GET(server, "/keys/later"), "5");
    return server;
}

// Returns how many were stored.
static int fill_until_refused(const struct server *server)
{
    const char *value = text_repeat("v", 30000);
    int count = 0;
    while (PUT(server, text("/keys/fill%d", count), .body = value)->status == 201)
        CHECK(++count < 1000, "the disk never filled");
    return count;
}

static void a_full_disk_refuses_writes_but_not_deletes(void **state UNUSED)
{
    struct server *server = start_on_bad_disk();
    store_samples(server);
    keys_fill(server, "session", 2000, "s", "1h");
    keys_store(server, "/keys/timer?ttl=300ms", "t");
    inject("full", 1);
    int stored = fill_until_refused(server);
    assert_refuses_writes(server);
    assert_json(reply_json(DELETE(server, "/keys?prefix=session")), "deleted", "2000");
    WAIT_UNTIL(stats_number(server, "evictions.ttl") == 1);
    lift("full");
    server = assert_heals(server);
    WAIT_UNTIL(stats_number(server, "size") == stored + 2);
}

static void an_eviction_that_cannot_be_recorded_fails_its_write(void **state UNUSED)
{
    server_stop(start_on_bad_disk());
    struct server *server = server_start(text("DISK_FAULTS=%s", faults), "--data-dir", directory,
                                         "--max-entries", "2", "--clear-factor", "0");
    keys_fill(server, "k", 2, "v", "0");
    inject("full", 1);
    assert_status(PUT(server, "/keys/k0", .body = text_repeat("v", MIB)), 507);
    assert_problem(PUT(server, "/keys/new", .body = "1"), 507, "storage_failed");
    assert_body(GET(server, "/keys/k0"), "v");
    assert_body(GET(server, "/keys/k1"), "v");
}

static void a_write_that_stops_half_way_changes_nothing(void **state UNUSED)
{
    struct server *server = start_on_bad_disk();
    store_samples(server);
    inject("write", 1);
    inject("sync", 1); // or it would heal before the test could look
    assert_status(PUT(server, "/keys/kept", .body = text_repeat("v", 30000)), 507);
    assert_refuses_writes(server);

    const char *copy = scratch_directory();
    run("cp", text("%s/" FIRST_LOG, directory), copy);
    assert_samples(store_start(copy));
    lift("write");
    lift("sync");
    assert_heals(server);
}

static void a_failed_sync_refuses_writes_until_all_is_written_again(void **state UNUSED)
{
    struct server *server = start_on_bad_disk();
    store_samples(server);
    inject("sync", 1);
    WAIT_UNTIL(PUT(server, "/keys/other", .body = "1")->status == 507);
    assert_refuses_writes(server);
    assert_problem(DELETE(server, "/keys/kept"), 507, "storage_failed");
    // The kernel may have thrown away what it could not write.
    assert_return_code(truncate(text("%s/" FIRST_LOG, directory), 0), 0);
    lift("sync");
    assert_heals(server);
}

// Cutting the file from under the mapping raises SIGBUS, as a bad sector would.
static void a_fault_in_the_mapping_is_a_failed_write(void **state UNUSED)
{
    struct server *server = start_on_bad_disk();
    store_samples(server);
    assert_return_code(truncate(text("%s/" FIRST_LOG, directory), 0), 0);
    WAIT_UNTIL(PUT(server, "/keys/other", .body = text_repeat("v", 2000))->status == 507);
    assert_heals(server);
}

static void a_limit_on_file_size_does_not_kill_it(void **state UNUSED)
{
    struct server *server = start_on_bad_disk();
    store_samples(server);
    struct rlimit limit = {64 * KIB, RLIM_INFINITY};
    assert_return_code(prlimit(server->process.pid, RLIMIT_FSIZE, &limit, NULL), 0);
    assert_status(PUT(server, "/keys/kept", .body = text_repeat("v", MIB)), 507);
    assert_refuses_writes(server);
    limit.rlim_cur = RLIM_INFINITY;
    assert_return_code(prlimit(server->process.pid, RLIMIT_FSIZE, &limit, NULL), 0);
    assert_heals(server);
}

static void unmount(void *path)
{
    umount2(path, MNT_DETACH);
}

// The mount is in a namespace of this process's own, and ends with it.
static void use_small_disk(void)
{
    directory = scratch_directory();
    if (unshare(CLONE_NEWNS) != 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
        mount("none", directory, "tmpfs", 0, "size=6m") != 0)
        skip();
    scratch_keep((void *)directory, unmount);
}

static void a_real_disk_that_it_has_filled_is_freed_by_deletes(void **state UNUSED)
{
    use_small_disk();
    struct server *server = store_start(directory);
    store_samples(server);
    int stored = fill_until_refused(server);
    assert_refuses_writes(server);
    server_stop(server);
    server = store_start(directory);
    assert_json(reply_json(DELETE(server, "/keys?prefix=fill")), "deleted", text("%d", stored));
    assert_heals(server);
}

static void overwrites_do_not_fill_a_small_disk(void **state UNUSED)
{
    use_small_disk();
    struct server *server = store_start(directory);
    const char *value = text_repeat("v", 100 * KIB);
    for (int i = 0; i < 200; i++)
        keys_store(server, text("/keys/k%d", i % 8), value);
}

static void a_flood_waits_for_a_slow_compaction(void **state UNUSED)
{
    struct server *server = start_on_bad_disk();
    inject("slow", 1);
    const char *value = text_repeat("v", MIB);
    for (int i = 0; i < 150; i++) {
        keys_store(server, text("/keys/k%d", i % 2), value);
        assert_in_range(store_bytes(directory), 1, 3 * 2 * MIB + 64 * MIB);
    }
    lift("slow");
    assert_status(DELETE(server, "/keys?all=true"), 200);
    WAIT_UNTIL(store_bytes(directory) < 17 * MIB);
}

// Deleting a large value leaves files that are mostly out of date.
static void a_crash_at_any_step_of_a_compaction_loses_nothing(void **state UNUSED)
{
    struct server *server = start_on_bad_disk();
    store_samples(server);
    keys_store(server, "/keys/large", text_repeat("v", 17 * MIB));
    server_stop(server);
    const char *original = directory;
    for (int step = 1;; step++) {
        directory = scratch_directory();
        run("cp", text("%s/" FIRST_LOG, original), directory);
        server = server_start(text("DISK_FAULTS=%s", faults), "--data-dir", directory);
        inject("crash", step);
        bool is_deleted = DELETE(server, "/keys/large")->status == 204;
        PUT(server, "/keys/large", .body = text_repeat("w", 300 * KIB)); // has the log grow
        const cJSON *stats;
        WAIT_UNTIL(!(stats = reply_json(GET(server, "/stats"))) ||
                   json_number(stats, "journal.compactions") > 0);
        server_kill(server);
        lift("crash");

        server = store_start(directory);
        assert_samples(server);
        assert_true(!is_deleted || GET(server, "/keys/large")->size <= 300 * KIB);
        server_kill(server);
        run("rm", "-r", directory);
        if (stats) {
            assert_true(step > 10);
            return;
        }
    }
}

int main(void)
{
    setenv("LAPSE_BINARY", text("%s-bad-disk", getenv("LAPSE_BINARY") ?: "build/lapse"), 1);
    const struct CMUnitTest tests[] = {
        TEST(a_real_disk_that_it_has_filled_is_freed_by_deletes),
        TEST(overwrites_do_not_fill_a_small_disk),
        TEST(a_full_disk_refuses_writes_but_not_deletes),
        TEST(an_eviction_that_cannot_be_recorded_fails_its_write),
        TEST(a_write_that_stops_half_way_changes_nothing),
        TEST(a_failed_sync_refuses_writes_until_all_is_written_again),
        TEST(a_fault_in_the_mapping_is_a_failed_write),
        TEST(a_limit_on_file_size_does_not_kill_it),
        TEST(a_flood_waits_for_a_slow_compaction),
        TEST(a_crash_at_any_step_of_a_compaction_loses_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
