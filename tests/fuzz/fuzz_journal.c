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
    char bytes[RECORD_SIZE_MAX];
    record_encode(bytes, record, 0);
    buffer_append(file, (struct text){bytes, record_seal(bytes)});
    for (struct text rest = record->item->value; record_needs_parts(record) && rest.length;) {
        struct text piece = {rest.data, MIN(rest.length, 1500)};
        struct part_frame frame;
        part_encode(&frame, piece);
        buffer_append(file, (struct text){frame.head, sizeof frame.head});
        buffer_append(file, piece);
        buffer_append(file, (struct text){frame.foot, frame.foot_length});
        rest = text_skip(rest, piece.length);
    }
}

// Replays the records, and returns the position at which that ended.
static size_t read_file(struct text bytes, enum read_status *status)
{
    size_t extents_before = extents_usage().used;
    struct cache *cache = cache_create(&(struct cache_options){.max_memory = MAX_MEMORY});
    struct replay replay;
    struct loaded loaded = {0};
    replay_begin(&replay, cache, MAX_MEMORY, &loaded);
    CHECK(bytes.data);
    char *exact = fuzz_keep(malloc(MAX(bytes.length, 1))); // so that a read past the end is caught
    struct text file = {memcpy(exact, bytes.data, bytes.length), bytes.length};
    struct reader reader;
    struct decoded decoded;
    do {
        *status = reader_open(&reader, file, true);
        while (*status == READ_OK && (*status = reader_next(&reader, &decoded)) == READ_OK)
            CHECK(decoded.form == DECODED_END || replay_apply(&replay, &decoded));
    } while (replay_again(&replay));
    replay_end(&replay);
    cache_destroy(cache);
    CHECK(extents_usage().used == extents_before);
    return reader.position;
}

static struct buffer new_file(uint64_t synced)
{
    char header[HEADER_SIZE];
    header_encode(header, &(struct file_header){.number = 1, .synced = synced});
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

// Few stamps and queues, so that records meet.
static struct record take_record(struct text *input, struct item *item)
{
    static const char long_value[MAX_MEMORY / 2];
    uint64_t flags = take_number(input, 1), width = take_number(input, 1) % 8;
    struct record record = {flags % (RECORD_JOB_END + 1), .item = item, .overwrites = flags & 8,
                            .takes_timers = flags & 16};
    *item = (struct item){.stamp = 1 + take_number(input, 1) % 4};
    struct settings *settings = &item->settings;
    bool is_job = record.kind >= RECORD_JOB, has_queue = is_job || flags & 32;
    settings->idle_ms = is_job ? 0 : take_number(input, width);
    settings->deadline = take_number(input, width) + (has_queue || settings->idle_ms);
    settings->fixed_deadline = take_number(input, width);
    settings->is_pinned = has_queue || flags & 64;
    settings->queue[0] = (char)(has_queue ? 'a' + take_number(input, 1) % 2 : 0);
    item->labels.content_type = take(input, take_number(input, 1));
    item->labels.content_encoding = take(input, take_number(input, 1));
    size_t length = take_number(input, 1);
    item->value = flags & 128 ? (struct text){long_value, length * 128} : take(input, length);
    item->key = take(input, take_number(input, 1));
    if (!item->key.length)
        item->key = TEXT("k");
    return record;
}

static void spoil_a_log(struct text input)
{
    size_t place = take_number(&input, 2);
    char flip = (char)(take_number(&input, 1) ?: 1);
    struct buffer file = new_file(take_number(&input, 2));
    while (input.length) {
        struct item item;
        struct record record = take_record(&input, &item);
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
