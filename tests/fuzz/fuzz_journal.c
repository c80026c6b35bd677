// The journal's reader. Random bytes never pass a checksum, so the input also describes a log that
// is written properly and then spoilt, and a record that is given the checksum it lacks.
#include <xxhash.h>

#include "service/base/buffer.h"
#include "service/journal/reader.h"
#include "service/journal/replay.h"
#include "tests/fuzz/harness.h"

#define MAX_MEMORY (64 * KIB)

static void append_record(struct buffer *file, const struct record *record)
{
    struct encoded encoded;
    record_encode(record, &encoded);
    for (const struct iovec *part = encoded.parts; part < encoded.parts + RECORD_PARTS; part++)
        buffer_append(file, (struct text){part->iov_base, part->iov_len});
}

// Replays the records, and returns the position at which that ended.
static size_t read_file(struct text bytes, enum read_status *status)
{
    struct cache *cache = cache_create(&(struct cache_options){.max_memory = MAX_MEMORY});
    struct replay replay;
    replay_begin(&replay, cache, MAX_MEMORY);
    CHECK(bytes.data);
    char *exact = fuzz_keep(malloc(MAX(bytes.length, 1))); // so that a read past the end is caught
    struct text file = {memcpy(exact, bytes.data, bytes.length), bytes.length};
    struct reader reader;
    struct record record;
    do {
        *status = reader_open(&reader, file);
        while (*status == READ_OK && (*status = reader_next(&reader, &record)) == READ_OK)
            CHECK(record.kind == RECORD_END || replay_apply(&replay, &record));
    } while (replay_again(&replay));
    replay_end(&replay);
    cache_destroy(cache);
    return reader.position;
}

static struct buffer new_file(uint64_t synced)
{
    char header[FILE_HEADER_SIZE];
    file_header_encode(header, 1, synced);
    struct buffer file = {0};
    buffer_append(&file, (struct text){header, sizeof header});
    return file;
}

static struct text take(struct text *input, size_t most)
{
    struct text taken = {input->data, MIN(most, input->length)};
    *input = text_skip(*input, taken.length);
    return taken;
}

static uint64_t take_number(struct text *input, size_t bytes)
{
    uint64_t number = 0;
    struct text taken = take(input, bytes);
    memcpy(&number, taken.data, taken.length);
    return number;
}

static struct record take_record(struct text *input)
{
    struct record record = {.kind = RECORD_STORE + take_number(input, 1) % 3};
    size_t width = take_number(input, 1) % 9;
    record.stamp = take_number(input, width);
    record.expiry.deadline = take_number(input, width);
    record.expiry.ttl_deadline = take_number(input, width);
    record.expiry.idle_ms = take_number(input, width);
    record.labels.content_type = take(input, take_number(input, 1));
    record.labels.content_encoding = take(input, take_number(input, 1));
    record.value = take(input, take_number(input, 1));
    record.key = take(input, take_number(input, 1));
    if (!record.key.length)
        record.key = TEXT("k");
    return record;
}

static void spoil_a_log(struct text input)
{
    size_t place = take_number(&input, 2);
    char flip = (char)(take_number(&input, 1) ?: 1);
    struct buffer file = new_file(take_number(&input, 2));
    while (input.length) {
        struct record record = take_record(&input);
        append_record(&file, &record);
    }
    CHECK(file.data && file.length);
    enum read_status status;
    CHECK(read_file(buffer_text(&file), &status) == file.length && status != READ_DAMAGED);
    place %= file.length;
    read_file((struct text){file.data, place}, &status);
    CHECK(status == READ_TORN || status == READ_FINISHED);
    file.data[place] = (char)(file.data[place] ^ flip);
    CHECK(read_file(buffer_text(&file), &status) <= place && status != READ_FINISHED);
    buffer_free(&file);
}

// The checksum is computed here as docs/persistence.md gives it, for a head of any length.
static void forge_a_record(struct text input)
{
    size_t head_length = take_number(&input, 1);
    struct text body = take(&input, input.length - input.length % RECORD_WORD), value = body;
    struct text head = take(&value, head_length);
    uint64_t size = body.length + 2 * RECORD_WORD, frame = size | ~size << 32;
    uint64_t checksum =
        XXH3_64bits_withSeed(value.data, value.length, XXH3_64bits(head.data, head.length));
    checksum |= (uint64_t)0x81 << 56;
    struct buffer file = new_file(0);
    buffer_append(&file, (struct text){(char *)&frame, sizeof frame});
    buffer_append(&file, body);
    buffer_append(&file, (struct text){(char *)&checksum, sizeof checksum});
    enum read_status status;
    CHECK(read_file(buffer_text(&file), &status) <= file.length);
    buffer_free(&file);
}

void fuzz(struct text input)
{
    enum read_status status;
    struct buffer file = new_file(input.length % 2 ? 0 : UINT64_MAX);
    buffer_append(&file, input);
    CHECK(read_file(buffer_text(&file), &status) <= file.length);
    buffer_free(&file);
    read_file(input, &status);
    spoil_a_log(input);
    forge_a_record(input);
}
