// A disk that is full, failing or slow, and a crash at each step of a compaction.
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <unistd.h>

#include "service/base/macros.h"
#include "tests/journal/store.h"
#include "tests/support/slow.h"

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

static const cJSON *claim(const struct server *server, int limit)
{
    const char *path = text("/queues/q/claim?wait=0&lease=1h&limit=%d", limit);
    return json_at(reply_json(assert_status(POST(server, path), 200)), "jobs");
}

// The deletes are far more than the reserve could record one by one.
static void a_full_disk_still_takes_a_flush_a_prefix_and_the_work_of_a_queue(void **state UNUSED)
{
    struct server *server = start_on_bad_disk();
    const char *padding = text_repeat("-", 200);
    keys_fill(server, text("a%s", padding), 20000, "", "0");
    keys_fill(server, text("b%s", padding), 20000, "", "0");
    for (int i = 0; i < 3; i++)
        keys_store(server, text("/keys/job%d?queue=q&expires=1", i), "j");
    keys_store(server, "/keys/timer?queue=q&ttl=1h", "t");
    inject("full", 1);
    fill_until_refused(server);

    const cJSON *jobs = claim(server, 2);
    const char *receipts = text("{\"receipts\":[\"%s\"]}", json_string(jobs, "0.receipt"));
    assert_json(reply_json(POST(server, "/queues/q/ack", .body = receipts)), "acked", "1");
    assert_json(reply_json(DELETE(server, "/keys?prefix=a")), "deleted", "20000");
    assert_json(reply_json(DELETE(server, "/keys?all=true")), "kept", "1");
    server_kill(server);

    server = store_start(directory);
    assert_int_equal(stats_number(server, "size"), 1);
    assert_int_equal(cJSON_GetArraySize(claim(server, 10)), 1);
    assert_json(reply_json(GET(server, "/queues/q")), "queues.0.claimed", "2");
}

// Those uses cannot be recorded until it has healed.
static void reads_on_a_broken_disk_still_keep_a_session_alive(void **state UNUSED)
{
    struct server *server = start_on_bad_disk();
    keys_store(server, "/keys/session?idle=5", "1");
    inject("sync", 1);
    WAIT_UNTIL(PUT(server, "/keys/other", .body = "1")->status == 507);
    double read_at = now_ms();
    assert_body(GET(server, "/keys/session"), "1");
    lift("sync");
    WAIT_UNTIL(store_is_writable(server));
    server_kill(server);
    assert_countdown(HEAD(store_start(directory), "/keys/session"), 5, read_at - 2);
}

static void only_writers_notice_a_disk_that_does_not_answer(void **state UNUSED)
{
    server_stop(start_on_bad_disk());
    struct server *server =
        server_start(text("DISK_FAULTS=%s", faults), "--data-dir", directory, "--threads", "1");
    store_samples(server);
    keys_store(server, "/keys/session?idle=1h", "s");
    struct stream *stream = stream_open(server, "/events?cause=expired");
    assert_event(stream, "ready");
    inject("stuck", 1);
    int writers[8];
    for (size_t i = 0; i < COUNT_OF(writers); i++)
        writers[i] =
            raw_open(server, text("%s%s", slow_put_head(text("/keys/w%zu?ttl=1ms", i), MIB),
                                  text_repeat("v", MIB)));
    assert_event(stream, "expired");
    assert_status(GET(server, "/healthz"), 200);
    assert_body(GET(server, "/keys/session"), "s");
    assert_samples(server);
    for (size_t i = 0; i < COUNT_OF(writers); i++)
        assert_false(raw_readable(writers[i], 0));
    lift("stuck");
    for (size_t i = 0; i < COUNT_OF(writers); i++)
        assert_status(raw_reply(writers[i]), 201);
    slow_close_all(writers, COUNT_OF(writers));
}

static void an_eviction_that_cannot_be_recorded_fails_its_write(void **state UNUSED)
{
    server_stop(start_on_bad_disk());
    struct server *server = server_start(text("DISK_FAULTS=%s", faults), "--data-dir", directory,
                                         "--max-entries", "2", "--clear-factor", "0");
    keys_fill(server, "k", 2, "v", "0");
    inject("full", 1);
    const char *value = text_repeat("v", 30000);
    WAIT_UNTIL(PUT(server, "/keys/k0", .body = value)->status == 507);
    assert_problem(PUT(server, "/keys/new", .body = "1"), 507, "storage_failed");
    assert_body(GET(server, "/keys/k0"), value);
    assert_body(GET(server, "/keys/k1"), "v");
}

static void a_write_that_stops_half_way_is_not_acknowledged(void **state UNUSED)
{
    struct server *server = start_on_bad_disk();
    store_samples(server);
    keys_store(server, "/keys/torn", "old");
    inject("write", 1);
    assert_problem(PUT(server, "/keys/torn", .body = text_repeat("v", 30000)), 507, "not_durable");
    assert_refuses_writes(server);

    const struct server *copy = store_start(store_back_up(directory));
    assert_samples(copy);
    assert_body(GET(copy, "/keys/torn"), "old");
    lift("write");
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

static void a_segment_that_a_compaction_cannot_read_is_written_again(void **state UNUSED)
{
    struct server *server = start_on_bad_disk();
    store_samples(server);
    server_stop(server);
    server = store_start(directory);
    assert_return_code(truncate(text("%s/" FIRST_LOG, directory), 70), 0);
    store_compact(server);
    assert_contains(server_log(server), "cannot read the journal");
    assert_heals(server);
}

static void a_limit_on_file_size_does_not_kill_it(void **state UNUSED)
{
    struct server *server = start_on_bad_disk();
    store_samples(server);
    struct rlimit limit = {16 * KIB, RLIM_INFINITY};
    assert_return_code(prlimit(server->process.pid, RLIMIT_FSIZE, &limit, NULL), 0);
    assert_status(PUT(server, "/keys/large", .body = text_repeat("v", 20 * KIB)), 507);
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
    for (int step = 1;; step += 1 + step / 16) {
        directory = store_back_up(original);
        server = server_start(text("DISK_FAULTS=%s", faults), "--data-dir", directory);
        inject("crash", step);
        bool is_deleted = DELETE(server, "/keys/large")->status == 204;
        PUT(server, "/keys/large", .body = text_repeat("w", 300 * KIB));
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
        TEST(a_full_disk_still_takes_a_flush_a_prefix_and_the_work_of_a_queue),
        TEST(reads_on_a_broken_disk_still_keep_a_session_alive),
        TEST(only_writers_notice_a_disk_that_does_not_answer),
        TEST(an_eviction_that_cannot_be_recorded_fails_its_write),
        TEST(a_write_that_stops_half_way_is_not_acknowledged),
        TEST(a_failed_sync_refuses_writes_until_all_is_written_again),
        TEST(a_segment_that_a_compaction_cannot_read_is_written_again),
        TEST(a_limit_on_file_size_does_not_kill_it),
        TEST(a_flood_waits_for_a_slow_compaction),
        TEST(a_crash_at_any_step_of_a_compaction_loses_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
