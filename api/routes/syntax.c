#include "api/routes/syntax.h"

#include <ctype.h>

#include "service/base/units.h"

static int hex_value(char digit)
{
    return digit <= '9' ? digit - '0' : (digit | 0x20) - 'a' + 10;
}

const char *percent_decode(struct text encoded, char *out, struct text *decoded)
{
    size_t length = 0;
    for (size_t i = 0; i < encoded.length; i++) {
        char byte = encoded.data[i];
        if (byte == '%') {
            if (i + 2 >= encoded.length || !isxdigit((unsigned char)encoded.data[i + 1]) ||
                !isxdigit((unsigned char)encoded.data[i + 2]))
                return "badly escaped: a % needs two hex digits after it, and a percent sign is "
                       "%25";
            byte = (char)(hex_value(encoded.data[i + 1]) << 4 | hex_value(encoded.data[i + 2]));
            i += 2;
        }
        if (length == ITEM_KEY_MAX)
            return "over the limit of 1024 bytes";
        out[length++] = byte;
    }
    *decoded = (struct text){out, length};
    return NULL;
}

const char *key_check(struct text key)
{
    if (key.length == 0)
        return "empty: give 1 to 1024 bytes";
    if (key.length > ITEM_KEY_MAX)
        return "over the limit of 1024 bytes";
    const unsigned char *bytes = (const unsigned char *)key.data;
    bool is_ascii = true;
    for (size_t i = 0; i < key.length; i++) {
        if (bytes[i] >= ' ' && bytes[i] <= '~')
            continue;
        is_ascii = false;
        // U+0080 to U+009F are control characters too.
        if (bytes[i] < 0x80 || (i > 0 && bytes[i - 1] == 0xC2 && bytes[i] <= 0x9F))
            return "not plain text: it holds a control character, such as NUL, a tab or a line end";
    }
    return is_ascii || text_is_utf8(key) ? NULL : "not UTF-8: encode binary keys, as hex or base64";
}

// A label goes back out as a header, so it must be safe as one.
const char *label_check(struct text label)
{
    if (label.length > ITEM_LABEL_MAX)
        return "over the limit of 255 bytes";
    for (size_t i = 0; i < label.length; i++)
        if (!isprint((unsigned char)label.data[i]) && label.data[i] != '\t')
            return "not printable ASCII";
    return NULL;
}

const char *queue_name_parse(struct text text, char name[QUEUE_NAME_ROOM])
{
    static const char error[] = "not a queue's name, which is 1 to 64 of a-z, 0-9, dot, _ and -";
    struct text suffix = TEXT(QUEUE_DEAD_SUFFIX);
    text = text_trim(text);
    if (text.length == 0 || text.length >= QUEUE_NAME_ROOM ||
        (text.length > QUEUE_NAME_MAX &&
         !text_equals(text_skip(text, text.length - suffix.length), suffix)))
        return error;
    if (text_equals(text, TEXT(".")) || text_equals(text, TEXT("..")))
        return "not a name that a URL can hold, so its jobs could not be claimed";
    memset(name, 0, QUEUE_NAME_ROOM);
    text_copy(name, text);
    return strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789._-") == text.length ? NULL : error;
}

bool position_parse(struct text text, struct position *position)
{
    text = text_trim(text);
    return units_parse_hex(text_split(&text, '-'), &position->epoch) &&
           units_parse_hex(text, &position->number);
}

void position_write(struct buffer *out, struct position position)
{
    char text[POSITION_TEXT_LENGTH];
    size_t length = units_format_hex(text, position.epoch);
    text[length++] = '-';
    length += units_format_hex(text + length, position.number);
    buffer_append(out, (struct text){text, length});
}

struct receipt receipt_parse(struct text text)
{
    struct receipt receipt = {0};
    uint64_t attempt;
    text = text_trim(text);
    if (units_parse_hex(text_split(&text, '-'), &receipt.id) && text.length &&
        units_parse_unsigned(text, &attempt) && attempt <= UINT32_MAX)
        receipt.attempt = (uint32_t)attempt;
    return receipt;
}

void receipt_write(struct buffer *out, const struct item *job)
{
    char text[2 * UNITS_TEXT_MAX];
    size_t length = units_format_hex(text, job->stamp);
    text[length++] = '-';
    length += units_format_unsigned(text + length, job->attempt);
    buffer_append(out, (struct text){text, length});
}

// A number too large for 64 bits is still a place beyond the end.
static bool parse_offset(struct text text, uint64_t *number)
{
    for (size_t i = 0; i < text.length; i++)
        if (!isdigit((unsigned char)text.data[i]))
            return false;
    if (text.length && !units_parse_unsigned(text, number))
        *number = UINT64_MAX;
    return true;
}

struct byte_range range_parse(struct text header, size_t size)
{
    struct byte_range whole = {RANGE_WHOLE, 0, size};
    if (!text_matches(text_trim(text_split(&header, '=')), TEXT("bytes")))
        return whole;
    struct text from = text_trim(text_split(&header, '-')), to = text_trim(header);
    uint64_t first = 0, last = UINT64_MAX;
    if (!header.data || (!from.length && !to.length) || !parse_offset(from, &first) ||
        !parse_offset(to, &last) || last < first)
        return whole;
    if (!from.length) { // the last so many bytes
        first = size - MIN(last, size);
        last = UINT64_MAX;
    }
    if (first >= size)
        return (struct byte_range){.kind = RANGE_BEYOND};
    return (struct byte_range){RANGE_PART, first, MIN(last, size - 1) - first + 1};
}
