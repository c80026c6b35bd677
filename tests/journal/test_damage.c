// Files that have been cut, holed or damaged. The loader is called directly where there are
// thousands of cases.
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "service/base/log.h"
#include "service/journal/format.h"
#include "service/journal/load.h"
#include "tests/journal/store.h"

#define WRITES 6
#define SECTOR 512
#define REFUSED (-1)

// A log in which write n stores key n and a value of its own length, and where each record ends.
static struct {
    const char *directory, *path;
    char *bytes;
    size_t size, ends[WRITES];
} sample;

static const char *value_of(int n)
{
    return text_repeat(text("%d", n), n == 2 ? 3 * SECTOR : (size_t)n * 5);
}

static void write_header(char *bytes, uint64_t number, uint64_t synced)
{
    header_encode(bytes, &(struct file_header){.number = number,
                                               .synced = synced,
                                               .first = 1,
                                               .previous_length = number > 1 ? sample.size : 0});
}

static void write_sample(bool is_synced)
{
    sample.directory = scratch_directory();
    sample.path = text("%s/" FIRST_LOG, sample.directory);
    struct server *server = store_start(sample.directory);
    for (int n = 0; n < WRITES; n++)
        keys_store(server, text("/keys/%d?ttl=%d", n, n % 2 * 3600), value_of(n));
    server_stop(server);
    sample.bytes = text_of_file(sample.path, &sample.size);
    for (size_t n = 0, at = HEADER_SIZE, sizes[2]; n < WRITES; n++) {
        for (int records = n == 2 ? 2 : 1; records; records--) { // the long value is in a part
            record_read_frame(sample.bytes + at, sizes);
            sample.ends[n] = at += sizes[0];
        }
    }
    assert_int_equal(sample.ends[WRITES - 1], sample.size);
    if (!is_synced)
        write_header(sample.bytes, 1, HEADER_SIZE);
}

static int writes_within(size_t size)
{
    int count = 0;
    while (count < WRITES && sample.ends[count] <= size)
        count++;
    return count;
}

static bool never(void)
{
    return false;
}

// How many writes the file gives back, which must be the first ones, or REFUSED.
static int load(const char *bytes, size_t size)
{
    store_write(sample.path, bytes, size);
    struct journal_options options = {sample.directory, {.max_memory = 1 << 20}, never};
    struct cache *cache = cache_create(&options.limits);
    int directory = open(sample.directory, O_RDONLY);
    struct loaded loaded;
    bool is_loaded = load_directory(cache, directory, &options, &loaded) == LOAD_DONE;
    int count = is_loaded ? (int)cache_usage(cache).size : REFUSED;
    for (int n = 0; n < count; n++) {
        struct text key = text_of(text("%d", n));
        struct item item;
        assert_true(cache_read(cache, &key, 1, false, &item) && item.stamp);
        assert_true(text_equals(item.value, text_of(value_of(n))));
        cache_release(cache, item.reference);
    }
    close(directory);
    cache_destroy(cache);
    return count;
}

static char *copy_of_sample(void)
{
    return memcpy(scratch_alloc(sample.size + SECTOR), sample.bytes, sample.size);
}

static void a_log_cut_or_zeroed_from_any_byte_gives_the_writes_before(void **state UNUSED)
{
    write_sample(true);
    char *bytes = copy_of_sample();
    for (size_t size = sample.size + 1; size--;) {
        assert_int_equal(load(bytes, size), writes_within(size));
        bytes[size] = 0;
        if (size >= HEADER_SIZE)
            assert_int_equal(load(bytes, sample.size + SECTOR), writes_within(size));
    }
}

static void assert_every_flip_is_refused(void)
{
    char *bytes = copy_of_sample();
    for (size_t at = 0; at < sample.size; at++) {
        bool is_in_long_value = at > sample.ends[1] + 100 && at < sample.ends[2] - 20;
        for (int bit = 0; bit < (is_in_long_value ? 1 : 8); bit++) {
            bytes[at] = (char)(bytes[at] ^ 1 << bit);
            CHECK(load(bytes, sample.size + at % 2 * SECTOR) == REFUSED, "bit %d of byte %zu", bit,
                  at);
            bytes[at] = sample.bytes[at];
        }
    }
}

static void a_flipped_bit_is_refused(void **state UNUSED)
{
    write_sample(true);
    assert_every_flip_is_refused();
}

static void a_flipped_bit_is_refused_after_a_crash_too(void **state UNUSED)
{
    write_sample(false);
    assert_every_flip_is_refused();
}

static void a_hole_is_a_torn_tail_only_beyond_what_was_synced(void **state UNUSED)
{
    write_sample(false);
    size_t holes[][2] = {{sample.ends[0], SECTOR - sample.ends[0]}, {SECTOR, SECTOR}};
    for (size_t i = 0; i < COUNT_OF(holes); i++) {
        char *bytes = copy_of_sample();
        memset(bytes + holes[i][0], 0, holes[i][1]);
        assert_int_equal(load(bytes, sample.size), writes_within(holes[i][0]));
        write_header(bytes, 1, sample.size);
        assert_int_equal(load(bytes, sample.size), REFUSED);
    }
}

static void what_follows_a_tear_is_dropped_for_good(void **state UNUSED)
{
    write_sample(false);
    memset(sample.bytes + sample.ends[0], 0, RECORD_WORD);
    store_write(sample.path, sample.bytes, sample.size);
    struct server *server = store_start(sample.directory);
    assert_contains(server_log(server), "warn dropping the torn tail");
    keys_store(server, "/keys/1?ttl=1h", "other"); // ends just where the next old record began
    server_kill(server);
    server = store_start(sample.directory);
    assert_body(GET(server, "/keys/1"), "other");
    assert_int_equal(stats_number(server, "size"), 2);
    assert_null(strstr(server_log(server), "torn"));
}

static void damage_or_a_newer_format_stops_the_start(void **state UNUSED)
{
    write_sample(true);
    store_write(text("%s/spare.1", sample.directory), "left", 4);
    sample.bytes[sample.ends[1] + 20] ^= 1;
    store_write(sample.path, sample.bytes, sample.size);
    store_assert_refused(sample.directory,
                         text(FIRST_LOG ": it is damaged at byte %zu", sample.ends[1]));
    sample.bytes[8] = FORMAT_VERSION + 1;
    store_write(sample.path, sample.bytes, sample.size);
    store_assert_refused(sample.directory, "newer format");
}

static const char *copy_of_version_1(void)
{
    const char *directory = scratch_directory();
    assert_int_equal(run("cp", "-r", "tests/journal/version1/.", directory).status, 0);
    return directory;
}

static void a_missing_file_or_a_short_snapshot_stops_the_start(void **state UNUSED)
{
    const char *directory = copy_of_version_1();
    unlink(text("%s/0000000002.journal", directory));
    store_assert_refused(directory, "0000000002.journal: No such file");

    directory = copy_of_version_1();
    const char *snapshot = text("%s/0000000002.snapshot", directory);
    size_t size;
    text_of_file(snapshot, &size);
    assert_return_code(truncate(snapshot, (off_t)(size - RECORD_SIZE_MIN)), 0);
    store_assert_refused(directory, "0000000002.snapshot: it is damaged");
    unlink(snapshot);
    store_assert_refused(directory, FIRST_LOG ": No such file");
}

static void a_log_cut_short_is_damage_if_a_later_one_was_synced(void **state UNUSED)
{
    write_sample(true);
    char *later = copy_of_sample();
    const char *path = text("%s/0000000002.journal", sample.directory);
    write_header(later, 2, HEADER_SIZE);
    store_write(path, later, sample.size);
    assert_int_equal(load(sample.bytes, sample.ends[0]), 1);
    write_header(later, 2, sample.size);
    store_write(path, later, sample.size);
    assert_int_equal(load(sample.bytes, sample.ends[0]), REFUSED);
}

static void assert_version_1_entries(const struct server *server)
{
    const struct reply *reply = assert_bytes(GET(server, "/keys/binary"), "\0\1\xff", 3);
    assert_header(reply, "Content-Type", "image/x-test");
    assert_header(reply, "Content-Encoding", "br");
    assert_header(reply, "ETag", "\"66411b3e27efa461\"");
    assert_body(GET(server, "/keys/%E6%97%A5/empty"), "");
    assert_body(GET(server, "/keys/counter"), "42");
    assert_header(assert_body(GET(server, "/keys/touched"), "kept"), "X-TTL", NULL);
    assert_false(keys_exist(server, "/keys/deleted"));
}

// It has every kind of record and field. Its one timer was running when it was written.
static void version_1_opens_and_becomes_version_2(void **state UNUSED)
{
    const char *directory = copy_of_version_1();
    struct server *server = store_start(directory);
    assert_version_1_entries(server);
    struct stream *stream =
        stream_open(server, "/events?values=true&after=4af46a41f8cc0d19-0000000000000003");
    assert_event(stream, "ready");
    assert_event(stream, "gap");
    const cJSON *event = assert_event(stream, "expired")->json;
    assert_string_equal(json_string(event, "value"), "rang");
    assert_int_equal(stats_number(server, "size"), 4);

    WAIT_UNTIL(!strstr(run("ls", directory).output, "0000000002"));
    server_kill(server);
    server = store_start(directory);
    assert_version_1_entries(server);
    assert_int_equal(stats_number(server, "size"), 4);
}

int main(void)
{
    log_configure(LOG_ERROR + 1, LOG_TEXT); // thousands of refusals are expected
    const struct CMUnitTest tests[] = {
        TEST(a_log_cut_or_zeroed_from_any_byte_gives_the_writes_before),
        TEST(a_flipped_bit_is_refused),
        TEST(a_flipped_bit_is_refused_after_a_crash_too),
        TEST(a_hole_is_a_torn_tail_only_beyond_what_was_synced),
        TEST(what_follows_a_tear_is_dropped_for_good),
        TEST(damage_or_a_newer_format_stops_the_start),
        TEST(a_missing_file_or_a_short_snapshot_stops_the_start),
        TEST(a_log_cut_short_is_damage_if_a_later_one_was_synced),
        TEST(version_1_opens_and_becomes_version_2),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
