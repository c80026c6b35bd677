#include "service/journal/record.h"

#include <endian.h>
#include <xxhash.h>

#include "service/base/clock.h"
#include "service/base/macros.h"

#define MAGIC "LAPSEJNL"
// Set in every checksum, so that no record ends in a zero byte, even after one bit has flipped.
#define CHECKSUM_BITS ((uint64_t)0x81 << 56)

// The second word of a record. The numbers, key, labels, value and padding follow in that order.
struct layout {
    uint8_t kind, numbers, type_length, encoding_length;
    uint16_t key_length;
    uint8_t padding, zero;
};

static char *put_word(char *out, uint64_t word)
{
    word = htole64(word);
    return mempcpy(out, &word, sizeof word);
}

static uint64_t word_at(const char *bytes, size_t index)
{
    uint64_t word;
    memcpy(&word, bytes + index * sizeof word, sizeof word);
    return le64toh(word);
}

static struct text take(struct text *rest, size_t length)
{
    struct text taken = {rest->data, length};
    *rest = text_skip(*rest, length);
    return taken;
}

static uint64_t checksum(struct text head, struct text value)
{
    uint64_t seed = XXH3_64bits(head.data, head.length);
    return XXH3_64bits_withSeed(value.data, value.length, seed) | CHECKSUM_BITS;
}

void file_header_encode(char out[FILE_HEADER_SIZE], uint64_t generation, uint64_t synced)
{
    char *end = text_copy(out, TEXT(MAGIC));
    end = put_word(put_word(put_word(end, FORMAT_VERSION), generation), synced);
    put_word(end, checksum((struct text){out, (size_t)(end - out)}, TEXT("")));
}

bool file_header_decode(const char bytes[FILE_HEADER_SIZE], struct file_header *header)
{
    bool is_journal = text_starts_with((struct text){bytes, FILE_HEADER_SIZE}, TEXT(MAGIC));
    *header = (struct file_header){is_journal ? (uint32_t)word_at(bytes, 1) : 0, word_at(bytes, 2),
                                   word_at(bytes, 3)};
    char expected[FILE_HEADER_SIZE];
    file_header_encode(expected, header->generation, header->synced);
    return memcmp(bytes, expected, sizeof expected) == 0;
}

struct record record_of(const struct cache_record *change)
{
    struct record record = {.kind = RECORD_REMOVE, .key = entry_key(change->entry)};
    if (change->kind == CACHE_RECORD_REMOVE)
        return record;
    record.kind = RECORD_TOUCH;
    record.expiry = change->expiry;
    if (record.expiry.deadline) {
        record.expiry.deadline = clock_to_wall_ms(change->expiry.deadline);
        if (record.expiry.ttl_deadline)
            record.expiry.ttl_deadline += record.expiry.deadline - change->expiry.deadline;
    }
    if (change->kind == CACHE_RECORD_STORE) {
        record.kind = RECORD_STORE;
        record.stamp = change->entry->stamp;
        record.labels = entry_labels(change->entry);
        record.value = entry_value(change->entry);
    }
    return record;
}

// Numbers at the end that say nothing are left out.
static size_t count_numbers(const struct record *record)
{
    if (record->expiry.idle_ms)
        return RECORD_NUMBERS_MAX;
    return record->expiry.deadline ? 2 : record->stamp != 0;
}

size_t record_size(const struct record *record)
{
    size_t texts = record->key.length + record->labels.content_type.length +
                   record->labels.content_encoding.length + record->value.length;
    return RECORD_SIZE_MIN + (count_numbers(record) + howmany(texts, RECORD_WORD)) * RECORD_WORD;
}

void record_encode(const struct record *record, struct encoded *encoded)
{
    const struct labels *labels = &record->labels;
    uint64_t numbers[RECORD_NUMBERS_MAX] = {record->stamp, record->expiry.deadline,
                                            record->expiry.ttl_deadline, record->expiry.idle_ms};
    size_t size = record_size(record), count = count_numbers(record);
    char *body = put_word(encoded->head, size | ~(uint64_t)size << 32);
    char *out = body + sizeof(struct layout);
    for (size_t i = 0; i < count; i++)
        out = put_word(out, numbers[i]);
    out = text_copy(out, record->key);
    out = text_copy(text_copy(out, labels->content_type), labels->content_encoding);

    size_t head_length = (size_t)(out - encoded->head);
    struct layout layout = {
        .kind = (uint8_t)record->kind,
        .numbers = (uint8_t)count,
        .type_length = (uint8_t)labels->content_type.length,
        .encoding_length = (uint8_t)labels->content_encoding.length,
        .key_length = htole16((uint16_t)record->key.length),
        .padding = (uint8_t)(size - RECORD_WORD - head_length - record->value.length),
    };
    memcpy(body, &layout, sizeof layout);
    put_word(encoded->foot, 0);
    put_word(encoded->foot + layout.padding,
             checksum((struct text){body, (size_t)(out - body)}, record->value));

    encoded->size = size;
    encoded->parts[0] = (struct iovec){encoded->head, head_length};
    encoded->parts[1] = (struct iovec){(char *)(record->value.data ?: ""), record->value.length};
    encoded->parts[2] = (struct iovec){encoded->foot, layout.padding + RECORD_WORD};
}

void record_read_frame(const char *bytes, size_t sizes[2])
{
    uint64_t frame = word_at(bytes, 0);
    sizes[0] = (uint32_t)frame;
    sizes[1] = (uint32_t)(~frame >> 32);
}

bool record_decode(struct text bytes, struct record *record)
{
    if (bytes.length < RECORD_SIZE_MIN || bytes.length % RECORD_WORD)
        return false;
    struct layout layout;
    struct text rest = {bytes.data + RECORD_WORD, bytes.length - 2 * RECORD_WORD};
    memcpy(&layout, rest.data, sizeof layout);
    size_t key_length = le16toh(layout.key_length);
    struct text head = {rest.data, sizeof layout + layout.numbers * RECORD_WORD + key_length +
                                       layout.type_length + layout.encoding_length};
    if (layout.kind < RECORD_STORE || layout.kind > RECORD_END ||
        layout.numbers > RECORD_NUMBERS_MAX || layout.padding >= RECORD_WORD ||
        key_length > ENTRY_KEY_MAX || (key_length == 0) != (layout.kind == RECORD_END) ||
        head.length + layout.padding > rest.length)
        return false;

    uint64_t numbers[RECORD_NUMBERS_MAX] = {0};
    take(&rest, sizeof layout);
    for (size_t i = 0; i < layout.numbers; i++)
        numbers[i] = word_at(take(&rest, RECORD_WORD).data, 0);
    record->kind = layout.kind;
    record->stamp = numbers[0];
    record->expiry = (struct cache_expiry){numbers[1], numbers[numbers[3] ? 2 : 1], numbers[3]};
    record->key = take(&rest, key_length);
    record->labels.content_type = take(&rest, layout.type_length);
    record->labels.content_encoding = take(&rest, layout.encoding_length);
    record->value = take(&rest, rest.length - layout.padding);
    return record->value.length <= ENTRY_VALUE_MAX &&
           memcmp(rest.data, &(uint64_t){0}, rest.length) == 0 &&
           word_at(rest.data + rest.length, 0) == checksum(head, record->value);
}
