#include "service/base/text.h"

#include <ctype.h>
#include <stdint.h>
#include <unistr.h>

struct text text_trim(struct text text)
{
    while (text.length && isspace((unsigned char)text.data[0]))
        text = text_skip(text, 1);
    while (text.length && isspace((unsigned char)text.data[text.length - 1]))
        text.length--;
    return text;
}

struct text text_split(struct text *rest, char separator)
{
    struct text first = *rest;
    const char *end = first.length ? memchr(first.data, separator, first.length) : NULL;
    *rest = (struct text){0};
    if (end) {
        *rest = text_skip(first, (size_t)(end - first.data) + 1);
        first.length = (size_t)(end - first.data);
    }
    return first;
}

bool text_is_utf8(struct text text)
{
    return text.length == 0 || (!memchr(text.data, '\0', text.length) &&
                                !u8_check((const uint8_t *)text.data, text.length));
}
