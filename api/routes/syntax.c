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
