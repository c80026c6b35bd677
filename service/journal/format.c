#include "service/journal/format.h"

#include <endian.h>
#include <xxhash.h>

#define MAGIC "LAPSEJNL"
#define HEADER_SIZE_1 40
// Set in every checksum, so that no record ends in a zero byte, even after one bit has flipped.
#define CHECKSUM_BITS ((uint64_t)0x81 << 56)

// The optional numbers of a record, in their order. Each has a bit in its layout.
enum number {
    NUMBER_STAMP,
    NUMBER_DEADLINE,
    NUMBER_FIXED_DEADLINE, // when it is not the deadline
    NUMBER_IDLE,
    NUMBER_ATTEMPT,
    NUMBER_PARTS_LENGTH,
    NUMBERS,
};

#define FLAG_PINNED 1U
#define FLAG_OVERWRITES 2U
#define FLAG_TAKES_TIMERS 4U
#define FLAGS_KNOWN 7U

#define CODE_END 4
#define CODE_PART 10

#define HAS(name) (1U << NUMBER_##name)
#define HAS_EXPIRY (HAS(DEADLINE) | HAS(FIXED_DEADLINE) | HAS(IDLE))

static const struct kind {
    uint8_t code; // on disk
    uint8_t numbers;
    bool has_value, has_queue;
} kinds[] = {
    [RECORD_STORE] = {1, HAS(STAMP) | HAS_EXPIRY | HAS(PARTS_LENGTH), true, true},
    [RECORD_TOUCH] = {2, HAS_EXPIRY, false, false},
    [RECORD_REMOVE] = {3, 0, false, false},
    [RECORD_EXPIRE] = {5, 0, false, false},
    [RECORD_PURGE] = {6, HAS(DEADLINE), false, false},
    [RECORD_JOB] = {7, HAS(STAMP) | HAS_EXPIRY | HAS(ATTEMPT) | HAS(PARTS_LENGTH), true, true},
    [RECORD_JOB_STATE] = {8, HAS(STAMP) | HAS(DEADLINE) | HAS(ATTEMPT), false, true},
    [RECORD_JOB_END] = {9, HAS(STAMP), false, false},
};

// The second word of a record. The numbers, key, labels, queue, value and padding follow.
struct layout {
    unsigned code, flags, numbers;
    size_t type_length, encoding_length, queue_length, key_length, padding;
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

static uint64_t header_checksum(const char *bytes, size_t size)
{
    return checksum((struct text){bytes, size - RECORD_WORD}, TEXT(""));
}

void header_encode(char out[HEADER_SIZE], const struct file_header *header)
{
    uint64_t words[] = {FORMAT_VERSION, header->number,          header->synced,
                        header->first,  header->previous_length, (uint64_t)header->date_offset_ms};
    char *end = text_copy(out, TEXT(MAGIC));
    for (size_t i = 0; i < COUNT_OF(words); i++)
        end = put_word(end, words[i]);
    put_word(end, header_checksum(out, HEADER_SIZE));
}

bool header_decode(struct text file, struct file_header *header)
{
    *header = (struct file_header){0};
    if (file.length < HEADER_SIZE_1 || !text_starts_with(file, TEXT(MAGIC)))
        return false;
    header->version = (uint32_t)word_at(file.data, 1);
    header->size = header->version == 1 ? HEADER_SIZE_1 : HEADER_SIZE;
    if (header->version < 1 || header->version > FORMAT_VERSION || file.length < header->size ||
        word_at(file.data, header->size / RECORD_WORD - 1) !=
            header_checksum(file.data, header->size))
        return false;
    header->number = word_at(file.data, 2);
    header->synced = word_at(file.data, 3);
    if (header->version > 1) {
        header->first = word_at(file.data, 4);
        header->previous_length = word_at(file.data, 5);
        header->date_offset_ms = (int64_t)word_at(file.data, 6);
    }
    return true;
}

// ---- Writing records

static uint64_t layout_encode(const struct layout *layout)
{
    return layout->code | layout->flags << 8 | layout->numbers << 16 | layout->type_length << 24 |
           layout->encoding_length << 32 | layout->queue_length << 40 | layout->key_length << 48 |
           layout->padding << 61;
}

static struct layout layout_decode(uint64_t word)
{
    return (struct layout){word & 255,       word >> 8 & 255,  word >> 16 & 255,  word >> 24 & 255,
                           word >> 32 & 255, word >> 40 & 255, word >> 48 & 8191, word >> 61};
}

// What the checksum's seed covers: from the layout to the end of the queue's name.
static size_t head_length(const struct layout *layout)
{
    return RECORD_WORD * (1 + (size_t)__builtin_popcount(layout->numbers)) + layout->key_length +
           layout->type_length + layout->encoding_length + layout->queue_length;
}

static size_t size_with(const struct layout *layout, size_t value_length)
{
    return 2 * RECORD_WORD + roundup(head_length(layout) + value_length, RECORD_WORD);
}

bool record_needs_parts(const struct record *record)
{
    return kinds[record->kind].has_value && record->item->value.length > RECORD_COPY_MAX;
}

// A number that says nothing is left out.
static struct layout lay_out(const struct record *record, uint64_t numbers[NUMBERS])
{
    const struct kind *kind = &kinds[record->kind];
    const struct item *item = record->item;
    const struct settings *settings = &item->settings;
    bool is_implied = !settings->idle_ms && settings->fixed_deadline == settings->deadline;
    numbers[NUMBER_STAMP] = item->stamp;
    numbers[NUMBER_DEADLINE] = settings->deadline;
    numbers[NUMBER_FIXED_DEADLINE] = is_implied ? 0 : settings->fixed_deadline;
    numbers[NUMBER_IDLE] = settings->idle_ms;
    numbers[NUMBER_ATTEMPT] = item->attempt;
    numbers[NUMBER_PARTS_LENGTH] = record_needs_parts(record) ? item->value.length : 0;
    struct layout layout = {
        .code = kind->code,
        .flags = (kind->has_value && settings->is_pinned ? FLAG_PINNED : 0) |
                 (record->overwrites ? FLAG_OVERWRITES : 0) |
                 (record->takes_timers ? FLAG_TAKES_TIMERS : 0),
        .type_length = kind->has_value ? item->labels.content_type.length : 0,
        .encoding_length = kind->has_value ? item->labels.content_encoding.length : 0,
        .queue_length = kind->has_queue && item_has_queue(item) ? strlen(settings->queue) : 0,
        .key_length = item->key.length,
    };
    for (enum number each = 0; each < NUMBERS; each++)
        layout.numbers |= (numbers[each] ? 1U << each : 0) & kind->numbers;
    return layout;
}

static struct text value_within(const struct record *record)
{
    return kinds[record->kind].has_value && !record_needs_parts(record) ? record->item->value
                                                                        : TEXT("");
}

size_t record_size(const struct record *record)
{
    uint64_t numbers[NUMBERS];
    struct layout layout = lay_out(record, numbers);
    size_t size = size_with(&layout, value_within(record).length);
    if (record_needs_parts(record))
        size += size_with(&(struct layout){0}, record->item->value.length);
    return size;
}

size_t record_size_of_item(const struct item *item)
{
    return record_size(&(struct record){RECORD_STORE, .item = item});
}

static char *put_frame_and_layout(char *out, struct layout *layout, size_t value_length)
{
    size_t size = size_with(layout, value_length);
    layout->padding = size - 2 * RECORD_WORD - head_length(layout) - value_length;
    return put_word(put_word(out, size | ~(uint64_t)size << 32), layout_encode(layout));
}

size_t record_encode(char *out, const struct record *record, int64_t lead_ms)
{
    const struct item *item = record->item;
    uint64_t numbers[NUMBERS];
    struct layout layout = lay_out(record, numbers);
    struct text value = value_within(record);
    char *end = put_frame_and_layout(out, &layout, value.length);
    for (enum number each = 0; each < NUMBERS; each++) {
        int64_t on_journal_clock = MAX((int64_t)numbers[each] + lead_ms, 1);
        bool is_time = each == NUMBER_DEADLINE || each == NUMBER_FIXED_DEADLINE;
        if (layout.numbers >> each & 1)
            end = put_word(end, is_time ? (uint64_t)on_journal_clock : numbers[each]);
    }
    struct text texts[] = {item->key,
                           {item->labels.content_type.data, layout.type_length},
                           {item->labels.content_encoding.data, layout.encoding_length},
                           {item->settings.queue, layout.queue_length},
                           value};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        end = text_copy(end, texts[i]);
    put_word(end, 0); // the padding, and part of the checksum's room
    return (size_t)(end - out) + layout.padding + RECORD_WORD;
}

size_t record_seal(char *bytes)
{
    size_t size = (uint32_t)word_at(bytes, 0);
    struct layout layout = layout_decode(word_at(bytes, 1));
    struct text value = {bytes + RECORD_WORD, size - 2 * RECORD_WORD - layout.padding};
    struct text head = take(&value, head_length(&layout));
    put_word(bytes + size - RECORD_WORD, checksum(head, value));
    return size;
}

void part_encode(struct part_frame *frame, struct text piece)
{
    struct layout layout = {.code = CODE_PART};
    put_frame_and_layout(frame->head, &layout, piece.length);
    put_word(frame->foot, 0);
    put_word(frame->foot + layout.padding,
             checksum((struct text){frame->head + RECORD_WORD, RECORD_WORD}, piece));
    frame->foot_length = layout.padding + RECORD_WORD;
}

// ---- Reading records

void record_read_frame(const char *bytes, size_t sizes[2])
{
    uint64_t frame = word_at(bytes, 0);
    sizes[0] = (uint32_t)frame;
    sizes[1] = (uint32_t)(~frame >> 32);
}

// Version 1 had the first four kinds and the first four numbers, and gave how many were present.
// A code of 0 is no kind.
static struct layout layout_decode_1(uint64_t word)
{
    unsigned code = word & 255, count = word >> 8 & 255;
    bool is_valid = code <= CODE_END && count <= 4 && (word >> 48 & 255) < RECORD_WORD;
    if (!is_valid)
        return (struct layout){0};
    return (struct layout){
        code, FLAG_OVERWRITES,    (1U << count) - 1, word >> 16 & 255, word >> 24 & 255,
        0,    word >> 32 & 65535, word >> 48 & 255};
}

static bool read_form(const struct layout *layout, uint32_t version, struct decoded *decoded)
{
    if (layout->code == (version == 1 ? CODE_END : CODE_PART)) {
        decoded->form = version == 1 ? DECODED_END : DECODED_PART;
        return head_length(layout) == RECORD_WORD;
    }
    decoded->form = DECODED_RECORD;
    enum record_kind kind = 0;
    while (kind < COUNT_OF(kinds) && kinds[kind].code != layout->code)
        kind++;
    decoded->record = (struct record){kind, .overwrites = layout->flags & FLAG_OVERWRITES,
                                      .takes_timers = layout->flags & FLAG_TAKES_TIMERS};
    return kind < COUNT_OF(kinds) && !(layout->flags & ~FLAGS_KNOWN) &&
           !(layout->numbers >> NUMBERS) && layout->key_length <= ITEM_KEY_MAX &&
           (layout->key_length || kind == RECORD_PURGE) && layout->queue_length < QUEUE_NAME_ROOM;
}

static void read_item(struct text rest, const struct layout *layout, struct decoded *decoded)
{
    uint64_t numbers[NUMBERS];
    for (enum number each = 0; each < NUMBERS; each++)
        numbers[each] = layout->numbers >> each & 1 ? word_at(take(&rest, RECORD_WORD).data, 0) : 0;
    struct item *item = &decoded->item;
    struct settings *settings = &item->settings;
    item->stamp = numbers[NUMBER_STAMP];
    item->attempt = (uint32_t)numbers[NUMBER_ATTEMPT];
    item->reference = 0;
    settings->ttl_ms = 0;
    settings->deadline = numbers[NUMBER_DEADLINE];
    settings->idle_ms = numbers[NUMBER_IDLE];
    settings->fixed_deadline = numbers[NUMBER_FIXED_DEADLINE]
                                   ?: settings->idle_ms ? 0
                                                        : settings->deadline;
    settings->is_pinned = layout->flags & FLAG_PINNED;
    decoded->parts_length = numbers[NUMBER_PARTS_LENGTH];
    item->key = take(&rest, layout->key_length);
    item->labels.content_type = take(&rest, layout->type_length);
    item->labels.content_encoding = take(&rest, layout->encoding_length);
    *text_copy(settings->queue, take(&rest, layout->queue_length)) = '\0';
    item->value = rest;
}

// What the cache takes for granted.
static bool makes_sense(const struct decoded *decoded)
{
    const struct item *item = &decoded->item;
    const struct settings *settings = &item->settings;
    const struct kind *kind = &kinds[decoded->record.kind];
    bool needs_queue =
        decoded->record.kind == RECORD_JOB || decoded->record.kind == RECORD_JOB_STATE;
    if (MAX(item->value.length, decoded->parts_length) > ITEM_VALUE_MAX ||
        (decoded->parts_length && (item->value.length || !kind->has_value)) ||
        (settings->idle_ms && !settings->deadline) ||
        ((kind->numbers & HAS(STAMP)) && !item->stamp))
        return false;
    if (!item_has_queue(item))
        return !needs_queue;
    return kind->has_queue && settings->deadline && (settings->is_pinned || !kind->has_value) &&
           (decoded->record.kind != RECORD_JOB || !settings->idle_ms);
}

bool record_decode(struct text bytes, uint32_t version, bool checks_parts, struct decoded *decoded)
{
    if (bytes.length < RECORD_SIZE_MIN || bytes.length % RECORD_WORD)
        return false;
    uint64_t word = word_at(bytes.data, 1);
    struct layout layout = version == 1 ? layout_decode_1(word) : layout_decode(word);
    struct text body = {bytes.data + RECORD_WORD, bytes.length - 2 * RECORD_WORD};
    if (!read_form(&layout, version, decoded) ||
        head_length(&layout) + layout.padding > body.length)
        return false;
    body.length -= layout.padding;
    read_item(text_skip(body, RECORD_WORD), &layout, decoded);
    if (decoded->form == DECODED_PART && !checks_parts)
        return true;
    const char *padding = body.data + body.length;
    return (decoded->form != DECODED_RECORD || makes_sense(decoded)) &&
           memcmp(padding, &(uint64_t){0}, layout.padding) == 0 &&
           word_at(padding + layout.padding, 0) ==
               checksum((struct text){body.data, head_length(&layout)}, decoded->item.value);
}
