// kill -9 at random moments, under all kinds of writes and with compactions running. Each writer
// has keys of its own and one request in flight, so after a crash each key has one of two states.
//
//     test_kills [ROUNDS [SEED]]
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "service/base/macros.h"
#include "tests/journal/store.h"

#define WRITERS 4
#define KEYS 12
#define BATCH_KEYS 3
#define STILL_KEYS 5000
// The last writer pads its values to this size, which brings on compactions.
#define PADDED_SIZE 400000
// A TTL is a multiple of this, so which one a key was given can be told from what is left.
#define TTL_STEP 10000

struct key {
    long value; // 0 when absent
    long ttl;
};

struct writer {
    unsigned seed;
    long last_value, acknowledged;
    int bad_status;
    struct key before[KEYS], after[KEYS]; // the request in flight
};

static struct writer writers[WRITERS];
static int rounds = 8;
static unsigned seed = 1;
static bool aims_at_compaction;

static bool is_padding(const struct writer *writer)
{
    return writer == &writers[WRITERS - 1];
}

// Keys that share k / BATCH_KEYS share a prefix.
static const char *name_of(const struct writer *writer, int k)
{
    return text("w%td-%d-%d", writer - writers, k / BATCH_KEYS, k);
}

static const char *body_of(const struct writer *writer, long value)
{
    return text("%-*ld", is_padding(writer) ? PADDED_SIZE : 0, value);
}

static const struct reply *send_batch(const struct server *server, struct writer *writer, int first,
                                      bool deletes)
{
    const char *items = "";
    for (int k = first; k < first + BATCH_KEYS; k++) {
        writer->after[k] = (struct key){deletes ? 0 : writer->last_value, 0};
        items = text(deletes ? "%s,\"%s\"" : "%s,{\"key\":\"%s\",\"value\":\"%ld\"}", items,
                     name_of(writer, k), writer->last_value);
    }
    return POST(server, deletes ? "/batch/delete" : "/batch/put",
                .body = text("{\"%s\":[%s]}", deletes ? "keys" : "entries", items + 1));
}

static const struct reply *send_one(const struct server *server, struct writer *writer)
{
    int k = rand_r(&writer->seed) % KEYS, first = k - k % BATCH_KEYS;
    long ttl = rand_r(&writer->seed) % 9;
    struct key *key = &writer->after[k];
    const char *path = text("/keys/%s", name_of(writer, k));
    writer->last_value += 1000000; // more than increments ever add
    switch (is_padding(writer) ? -1 : rand_r(&writer->seed) % 10) {
    case 0:
        *key = (struct key){0};
        return DELETE(server, path);
    case 1:
    case 2:
        key->ttl = key->value ? ttl : 0;
        return PATCH(server, text("%s?ttl=%ld", path, ttl * TTL_STEP));
    case 3:
        key->value++;
        return POST(server, text("%s?incr=1", path));
    case 4:
        return send_batch(server, writer, first, false);
    case 5:
        return send_batch(server, writer, first, true);
    case 6:
        memset(&writer->after[first], 0, BATCH_KEYS * sizeof *key);
        return DELETE(server, text("/keys?prefix=w%td-%d-", writer - writers, k / BATCH_KEYS));
    default:
        *key = (struct key){writer->last_value, ttl};
        return PUT(server, text("%s?ttl=%ld", path, ttl * TTL_STEP),
                   .body = body_of(writer, key->value));
    }
}

static bool is_compacting(const struct server *server)
{
    return cJSON_IsTrue(json_at(reply_json(GET(server, "/stats")), "journal.compacting"));
}

static void write_or_kill(int index, void *shared)
{
    const struct server *server = shared;
    if (index == WRITERS) {
        sleep_ms(20 + rand_r(&seed) % 400);
        for (double until = now_ms() + PATIENCE_MS; aims_at_compaction && now_ms() < until;)
            if (is_compacting(server))
                break;
        kill(server->process.pid, SIGKILL);
        return;
    }
    for (struct writer *writer = &writers[index];; scratch_clear()) {
        int status = send_one(server, writer)->status;
        if (status >= 300 && status != 404)
            writer->bad_status = status;
        if (status < 200 || writer->bad_status)
            return;
        memcpy(writer->before, writer->after, sizeof writer->before);
        writer->acknowledged++;
    }
}

static struct key read_key(const struct server *server, const struct writer *writer, int k)
{
    const struct reply *reply = GET(server, text("/keys/%s", name_of(writer, k)));
    if (reply->status == 404)
        return (struct key){0};
    long value = strtol(reply->body, NULL, 10);
    assert_body(reply, body_of(writer, value));
    bool has_ttl = reply_header(reply, "X-TTL");
    return (struct key){value, has_ttl ? (long)(keys_seconds_left(reply) / TTL_STEP + 0.5) : 0};
}

static void check_writer(const struct server *server, struct writer *writer, int round)
{
    assert_int_equal(writer->bad_status, 0);
    for (int k = 0; k < KEYS; k++) {
        struct key found = read_key(server, writer, k);
        struct key *before = &writer->before[k], *after = &writer->after[k];
        CHECK(memcmp(&found, before, sizeof found) == 0 || memcmp(&found, after, sizeof found) == 0,
              "round %d: %s is %ld/%ld, not %ld/%ld or %ld/%ld", round, name_of(writer, k),
              found.value, found.ttl, before->value, before->ttl, after->value, after->ttl);
        *before = *after = found;
    }
}

// One begins when the files take 16 MiB more than twice the cache, and leaves them far smaller.
static bool was_compacting(const char *directory)
{
    return store_bytes(directory) > 16 * MIB + 2 * KEYS * PADDED_SIZE;
}

static void no_acknowledged_write_is_lost_and_nothing_old_returns(void **state UNUSED)
{
    const char *directory = scratch_directory();
    struct server *server = store_start(directory, "--threads", "2");
    keys_fill(server, "still", STILL_KEYS, "v", "0");
    store_compact(server);
    for (int i = 0; i < WRITERS; i++)
        writers[i].seed = (unsigned)rand_r(&seed);

    int in_compactions = 0;
    for (int round = 1; round <= rounds; round++) {
        aims_at_compaction = round % 2;
        threads_race(WRITERS + 1, write_or_kill, server);
        server_kill(server);
        in_compactions += was_compacting(directory);
        server = store_start(directory, "--threads", "2");
        for (int i = 0; i < WRITERS; i++)
            check_writer(server, &writers[i], round);
        const cJSON *listing = reply_json(GET(server, "/keys?prefix=still&limit=10000"));
        assert_int_equal(cJSON_GetArraySize(json_at(listing, "keys")), STILL_KEYS);
    }
    long acknowledged = 0;
    for (int i = 0; i < WRITERS; i++)
        acknowledged += writers[i].acknowledged;
    assert_true(acknowledged > rounds && in_compactions > 0);
    printf("# %d kills, %d of them in a compaction; %ld requests acknowledged\n", rounds,
           in_compactions, acknowledged);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        rounds = (int)strtol(argv[1], NULL, 10);
    if (argc > 2)
        seed = (unsigned)strtoul(argv[2], NULL, 10);
    const struct CMUnitTest tests[] = {TEST(no_acknowledged_write_is_lost_and_nothing_old_returns)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
