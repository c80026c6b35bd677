// What a restart keeps: entries, deadlines and events, also under lower limits.
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "service/base/macros.h"
#include "tests/journal/store.h"

static void entries_come_back_as_they_were(void **state UNUSED)
{
    const char *directory = text("%s/new", scratch_directory());
    struct server *server = store_start(directory);
    double since = now_ms();
    const char *large = text_repeat("large", 50000);
    const char *etag = reply_header(PUT(server, "/keys/a?ttl=1h", .body = "a\0b", .size = 3,
                                        .headers = {"Content-Type: a/b", "Content-Encoding: gzip"}),
                                    "ETag");
    keys_store(server, "/keys/large", large);
    keys_store(server, "/keys/taken", "1");
    assert_status(DELETE(server, "/keys/taken?return=value"), 200);

    for (int start = 0; start < 3; start++) {
        if (start == 2)
            store_compact(server);
        (start == 1 ? server_stop : server_kill)(server);
        server = store_start(directory);
        assert_int_equal(stats_number(server, "size"), 2);
        assert_int_equal(stats_number(server, "puts") + stats_number(server, "deletes"), 0);
        const struct reply *reply = assert_bytes(GET(server, "/keys/a"), "a\0b", 3);
        assert_header(reply, "ETag", etag);
        assert_header(reply, "Content-Type", "a/b");
        assert_header(reply, "Content-Encoding", "gzip");
        assert_countdown(reply, 3600, since);
        assert_body(GET(server, "/keys/large"), large);
    }
    assert_string_not_equal(keys_store(server, "/keys/a", "new"), etag);
    assert_string_equal(run("find", directory, "-perm", "/077").output, "");
}

static void a_directory_is_for_one_process(void **state UNUSED)
{
    const char *directory = scratch_directory();
    struct server *server = store_start(directory);
    WAIT_UNTIL(cJSON_IsNumber(json_at(reply_json(GET(server, "/stats")), "journal.last_sync_at")));
    assert_int_equal(stats_number(server, "journal.bytes"), store_bytes(directory));
    store_assert_refused(directory, "another process is using it");
    const char *file = scratch_file("not a directory");
    store_assert_refused(file, "Not a directory");
}

static struct stream *resume(const struct server *server, const char *id)
{
    struct stream *stream =
        stream_open(server, "/events?values=true", .headers = {text("Last-Event-ID: %s", id)});
    assert_event(stream, "ready");
    assert_event(stream, "gap");
    return stream;
}

// Timers lapse before the stop, during it, while the service is down, and after the start.
static void a_subscriber_hears_each_expiry_once_across_a_restart(void **state UNUSED)
{
    enum {
        BATCHES = 400,
        EACH = 2,
        TIMERS = BATCHES * EACH
    };
    const char *directory = scratch_directory();
    struct server *server = store_start(directory);
    struct stream *stream = stream_open(server, "/events?values=true");
    const char *id = assert_event(stream, "ready")->id;
    for (int i = 0; i < BATCHES; i++)
        keys_fill(server, text("%d-", i), EACH, "rang", text("%dms", 1 + i % 2 * 300 + i));
    const struct server *first = server;
    kill(server->process.pid, SIGTERM);

    int heard[BATCHES] = {0};
    for (int count = 0; count < TIMERS;) {
        const struct message *message = stream_next(stream);
        if (!message && server == first) {
            server_stop(server);
            sleep_ms(100);
            server = store_start(directory);
            stream = resume(server, id);
            continue;
        }
        CHECK(message, "only %d of %d expiries were heard", count, TIMERS);
        id = message->id;
        assert_string_equal(message->event, "expired");
        assert_string_equal(json_string(message->json, "value"), "rang");
        assert_in_range(++heard[strtol(json_string(message->json, "key"), NULL, 10)], 1, EACH);
        count++;
    }
    assert_int_equal(stats_number(server, "size"), 0);
}

static void reads_keep_a_session_alive_and_a_restart_does_not(void **state UNUSED)
{
    const char *directory = scratch_directory();
    struct server *server = store_start(directory);
    keys_store(server, "/keys/short?idle=100ms", "1");
    keys_store(server, "/keys/session?idle=8&ttl=1h", "1");
    sleep_ms(1000);
    double read_at = now_ms();
    assert_body(GET(server, "/keys/session"), "1");
    double read_by = now_ms();
    server_kill(server);

    server = store_start(directory);
    double asked_at = now_ms();
    const struct reply *reply = HEAD(server, "/keys/session");
    assert_countdown(reply, 8, read_at - 2);
    assert_true(keys_seconds_left(reply) <= 8.002 - (asked_at - read_by) / 1000);
    assert_false(keys_exist(server, "/keys/short"));
    assert_countdown(GET(server, "/keys/session"), 8, asked_at);
}

static void a_full_cache_comes_back_with_the_same_keys(void **state UNUSED)
{
    const char *directory = scratch_directory();
    struct server *server = store_start(directory, "--max-memory", "4m", "--clear-factor", "0");
    const char *value = text_repeat("v", 4000);
    for (int i = 0; stats_number(server, "journal.compactions") == 0; i++)
        keys_fill(server, text("%d-", i), 200, value, "0");
    const cJSON *keys = json_at(reply_json(GET(server, "/keys?limit=10000")), "keys");
    server_kill(server);

    server = store_start(directory);
    assert_int_equal(stats_number(server, "size"), cJSON_GetArraySize(keys));
    for (const cJSON *key = keys->child; key; key = key->next)
        assert_true(keys_exist(server, text("/keys/%s", json_string(key, "key"))));
}

static void a_large_value_costs_a_restart_no_entry(void **state UNUSED)
{
    const char *directory = scratch_directory();
    struct server *server = store_start(directory, "--max-memory", "256m");
    keys_fill(server, "k", 170000, text_repeat("v", 1000), "0");
    keys_store(server, "/keys/large", text_repeat("v", 60 * MIB));
    assert_int_equal(stats_number(server, "size"), 170001);
    server_stop(server);
    assert_int_equal(stats_number(store_start(directory, "--max-memory", "256m"), "size"), 170001);
}

static void a_lower_entry_limit_evicts_for_good(void **state UNUSED)
{
    const char *directory = scratch_directory();
    struct server *server = store_start(directory);
    keys_fill(server, "k", 100, "v", "0");
    assert_status(PATCH(server, "/keys/k0?ttl=1h"), 204);
    server_stop(server);
    server_kill(store_start(directory, "--max-entries", "10", "--clear-factor", "0"));
    server = store_start(directory);
    assert_int_equal(stats_number(server, "size"), 10);
    assert_true(keys_exist(server, "/keys/k0") && keys_exist(server, "/keys/k99"));
}

static void less_memory_keeps_what_is_in_use_and_evicts_for_good(void **state UNUSED)
{
    const char *directory = scratch_directory();
    struct server *server = store_start(directory);
    const char *value = text_repeat("v", 1000);
    keys_store(server, "/keys/touched", "1");
    keys_store(server, "/keys/grown", "small");
    keys_fill(server, "old", 5000, value, "0");
    keys_fill(server, "recent", 1000, value, "0");
    assert_status(POST(server, "/monitors/ttl/stop"), 200);
    keys_fill(server, "lapsed", 5000, value, "1ms");
    keys_store(server, "/keys/grown", text_repeat("v", 5 * MIB));
    assert_status(PATCH(server, "/keys/touched?ttl=1h"), 204);
    server_stop(server);

    server = store_start(directory, "--max-memory", "4m");
    assert_in_range(stats_number(server, "bytes"), 2 * MIB, 4 * MIB);
    assert_true(stats_number(server, "evictions.capacity") > 0);
    for (int start = 0; start < 2; start++) {
        assert_body(GET(server, "/keys/touched"), "1");
        assert_true(keys_exist(server, "/keys/recent0"));
        assert_false(keys_exist(server, "/keys/grown") || keys_exist(server, "/keys/old0"));
        server_kill(server);
        server = store_start(directory);
    }
}

static void limits_too_low_for_the_pins_and_jobs_stop_the_start(void **state UNUSED)
{
    const char *directory = scratch_directory(), *value = text_repeat("v", 500 * KIB);
    struct server *server = store_start(directory);
    for (int i = 0; i < 9; i++)
        keys_store(server, text("/keys/k%d?%s", i, i % 3 ? "pin=true" : "queue=q&expires=1"),
                   value);
    keys_fill(server, "plain", 5000, text_repeat("v", 1000), "0");
    server_stop(server);
    store_assert_refused(directory, "9 pinned entries and jobs need --max-memory of at least",
                         "--max-memory", "4m");
    store_assert_refused(directory, "need --max-entries of at least 12", "--max-entries", "11");

    server = store_start(directory, "--max-memory", "6m", "--max-entries", "12");
    assert_int_equal(stats_number(server, "pinned.size"), 9);
    assert_body(GET(server, "/keys/k1"), value);
}

static bool catch_loading(struct server *server)
{
    const cJSON *stats = reply_json(GET(server, "/stats"));
    const struct reply *replies[] = {GET(server, "/healthz"), GET(server, "/keys/k0"),
                                     GET(server, "/readyz")};
    assert_status(replies[0], 200);
    if (replies[2]->status == 200)
        return false;
    assert_problem(replies[1], 503, "loading");
    assert_problem(replies[2], 503, "loading");
    assert_json(stats, "loading", "true");
    assert_json(stats, "journal.state", "\"loading\"");
    // Neither is cause for an alert.
    assert_json(stats, "journal.writable", "true");
    assert_json(stats, "monitors.ttl.running", "true");
    return true;
}

// The log is doubled until its load lasts long enough to be seen.
static void while_it_loads_it_is_alive_not_ready_and_can_be_stopped(void **state UNUSED)
{
    const char *original = scratch_directory(), *path = text("%s/" FIRST_LOG, original), *directory;
    struct server *server = store_start(original);
    keys_fill(server, "k", 5000, "v", "0");
    server_stop(server);
    for (int doublings = 1;; doublings++) {
        CHECK(doublings < 11, "the load was never seen");
        run("sh", "-c", "tail -c +65 $0 >$0.more && cat $0.more >>$0 && rm $0.more", path);
        if (doublings < 5)
            continue;
        directory = store_back_up(original);
        server = server_launch(WORDS("--data-dir", directory), NULL);
        bool is_loading = catch_loading(server);
        server_stop(server);
        if (is_loading && !strstr(server_log(server), "loaded"))
            break;
    }
    assert_int_equal(stats_number(store_start(directory), "size"), 5000);
}

struct backup {
    const struct server *server;
    _Atomic long acknowledged;
    _Atomic bool is_done;
};

static void *keep_writing(void *argument)
{
    struct backup *backup = argument;
    for (; !backup->is_done; scratch_clear()) {
        PUT(backup->server, "/keys/ballast", .body = text_repeat("ballast!", 40000));
        backup->acknowledged += POST(backup->server, "/keys/count?incr=1")->status == 200;
    }
    http_disconnect();
    return NULL;
}

static void a_copy_taken_while_it_runs_is_a_backup(void **state UNUSED)
{
    const char *directory = scratch_directory();
    struct backup backup = {.server = store_start(directory)};
    pthread_t writer;
    assert_int_equal(pthread_create(&writer, NULL, keep_writing, &backup), 0);
    struct {
        const char *path;
        long least;
    } copies[4];
    for (size_t i = 0; i < COUNT_OF(copies); i++) {
        sleep_ms(40);
        copies[i].least = backup.acknowledged;
        copies[i].path = store_back_up(directory);
    }
    backup.is_done = true;
    pthread_join(writer, NULL);
    for (size_t i = 0; i < COUNT_OF(copies); i++) {
        const struct reply *reply = POST(store_start(copies[i].path), "/keys/count?incr=0");
        assert_in_range(strtol(reply->body, NULL, 10), copies[i].least, backup.acknowledged);
    }
}

static void a_compaction_gives_all_the_old_space_back(void **state UNUSED)
{
    const char *directory = scratch_directory();
    struct server *server = store_start(directory);
    store_compact_calmly(server);
    WAIT_UNTIL(store_bytes(directory) <= 2 * MIB);
    const char *descriptors = text("/proc/%d/fd", server->process.pid);
    assert_string_equal(run("find", descriptors, "-lname", text("%s/*(deleted)", directory)).output,
                        "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(entries_come_back_as_they_were),
        TEST(a_directory_is_for_one_process),
        TEST(a_subscriber_hears_each_expiry_once_across_a_restart),
        TEST(reads_keep_a_session_alive_and_a_restart_does_not),
        TEST(a_full_cache_comes_back_with_the_same_keys),
        TEST(a_large_value_costs_a_restart_no_entry),
        TEST(a_lower_entry_limit_evicts_for_good),
        TEST(less_memory_keeps_what_is_in_use_and_evicts_for_good),
        TEST(limits_too_low_for_the_pins_and_jobs_stop_the_start),
        TEST(while_it_loads_it_is_alive_not_ready_and_can_be_stopped),
        TEST(a_copy_taken_while_it_runs_is_a_backup),
        TEST(a_compaction_gives_all_the_old_space_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
