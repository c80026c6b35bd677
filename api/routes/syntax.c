#include "api/routes/syntax.h"

#include <ctype.h>

#include "service/base/units.h"
#include "service/cache/entry.h"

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
        if (length == ENTRY_KEY_MAX)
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
    if (key.length > ENTRY_KEY_MAX)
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
    if (label.length > ENTRY_LABEL_MAX)
        return "over the limit of 255 bytes";
    for (size_t i = 0; i < label.length; i++)
        if (!isprint((unsigned char)label.data[i]) && label.data[i] != '\t')
            return "not printable ASCII";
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
