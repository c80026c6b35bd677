#include "api/json/writer.h"

#include <nettle/base64.h>

#include "service/base/clock.h"
#include "service/base/units.h"
#include "service/cache/item.h"

typedef signed char block __attribute__((vector_size(16)));

// Read as signed, the bytes beyond ASCII are negative. One expression serves bytes and blocks.
#define IS_SPECIAL(bytes) (((bytes) < ' ') | ((bytes) == '"') | ((bytes) == '\\'))

static bool block_is_plain(const char *data)
{
    block bytes;
    memcpy(&bytes, data, sizeof bytes);
    block special = IS_SPECIAL(bytes);
    uint64_t halves[2];
    memcpy(halves, &special, sizeof halves);
    return !(halves[0] | halves[1]);
}

// How much of the text's start is printable ASCII that needs no escape.
static size_t plain_length(struct text text)
{
    size_t length = 0;
    while (length + sizeof(block) <= text.length && block_is_plain(text.data + length))
        length += sizeof(block);
    // The last block overlaps the one before, which spares going through the rest byte by byte.
    if (length && length + sizeof(block) > text.length &&
        block_is_plain(text.data + text.length - sizeof(block)))
        return text.length;
    while (length < text.length && !IS_SPECIAL((signed char)text.data[length]))
        length++;
    return length;
}

static void write_special(struct buffer *out, unsigned char byte)
{
    static const char letters[128] = {
        ['"'] = '"', ['\\'] = '\\', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't'};
    if (byte >= sizeof letters) {
        buffer_append(out, (struct text){(const char *)&byte, 1});
    } else if (letters[byte]) {
        buffer_append(out, (struct text){(char[]){'\\', letters[byte]}, 2});
    } else {
        char digits[UNITS_TEXT_MAX];
        size_t length = units_format_hex(digits, byte);
        buffer_append(out, TEXT("\\u"));
        buffer_append(out, (struct text){digits + length - 4, 4});
    }
}

// `plain` is the text's plain_length.
static void write_string(struct buffer *out, struct text text, size_t plain)
{
    buffer_append(out, TEXT("\""));
    while (plain < text.length && !out->failure) {
        buffer_append(out, (struct text){text.data, plain});
        write_special(out, (unsigned char)text.data[plain]);
        text = text_skip(text, plain + 1);
        plain = plain_length(text);
    }
    buffer_append(out, text);
    buffer_append(out, TEXT("\""));
}

void json_string(struct buffer *out, struct text text)
{
    write_string(out, text, plain_length(text));
}

void json_unsigned(struct buffer *out, uint64_t number)
{
    char digits[UNITS_TEXT_MAX];
    buffer_append(out, (struct text){digits, units_format_unsigned(digits, number)});
}

static void write_base64(struct buffer *out, struct text bytes)
{
    buffer_append(out, TEXT("\""));
    size_t length = BASE64_ENCODE_RAW_LENGTH(bytes.length);
    char *room = buffer_room(out, length);
    if (room) {
        base64_encode_raw(room, bytes.length, (const uint8_t *)bytes.data);
        out->length += length;
    }
    buffer_append(out, TEXT("\",\"encoding\":\"base64\""));
}

bool json_value_members(struct buffer *out, const struct item *item)
{
    struct text value = item->value;
    size_t plain = plain_length(value);
    buffer_append(out, TEXT(",\"value\":"));
    bool is_text = plain == value.length || text_is_utf8(text_skip(value, plain));
    if (is_text)
        write_string(out, value, plain);
    else
        write_base64(out, value);

    struct labels labels = item->labels;
    if (labels.content_type.length) {
        buffer_append(out, TEXT(",\"content_type\":"));
        json_string(out, labels.content_type);
    }
    if (labels.content_encoding.length) {
        buffer_append(out, TEXT(",\"content_encoding\":"));
        json_string(out, labels.content_encoding);
    }
    return is_text;
}

void json_seconds(struct buffer *out, uint64_t milliseconds)
{
    char seconds[UNITS_TEXT_MAX];
    buffer_append(out, (struct text){seconds, units_format_seconds(seconds, milliseconds)});
}

void json_ttl_member(struct buffer *out, uint64_t ttl_ms)
{
    if (!ttl_ms)
        return;
    buffer_append(out, TEXT(",\"ttl\":"));
    json_seconds(out, ttl_ms);
}

void json_settings_members(struct buffer *out, const struct settings *settings)
{
    if (settings->idle_ms) {
        buffer_append(out, TEXT(",\"idle\":"));
        json_seconds(out, settings->idle_ms);
    }
    if (settings->fixed_deadline) {
        char date[UNITS_TEXT_MAX];
        size_t length = units_format_date(date, clock_to_wall_ms(settings->fixed_deadline));
        buffer_append(out, TEXT(",\"expires\":"));
        json_string(out, (struct text){date, length});
    }
    if (settings->is_pinned)
        buffer_append(out, TEXT(",\"pin\":true"));
    if (settings->queue[0]) {
        buffer_append(out, TEXT(",\"queue\":"));
        json_string(out, text_of(settings->queue));
    }
}
