#include "service/base/text.h"

#include <stdint.h>
#include <unistr.h>

static bool is_space(char byte)
{
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

struct text text_trim(struct text text)
{
    while (text.length && is_space(text.data[0]))
        text = text_skip(text, 1);
    while (text.length && is_space(text.data[text.length - 1]))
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

const char *text_find_binary(struct text text)
{
    const char *nul = text.length ? memchr(text.data, '\0', text.length) : NULL;
    if (nul)
        text.length = (size_t)(nul - text.data);
    // The library goes a byte at a time, so the ASCII at the start is passed over first.
    for (uint64_t word; text.length >= sizeof word; text = text_skip(text, sizeof word)) {
        memcpy(&word, text.data, sizeof word);
        if (word & 0x8080808080808080)
            break;
    }
    const uint8_t *invalid = text.length ? u8_check((const uint8_t *)text.data, text.length) : NULL;
    return invalid ? (const char *)invalid : nul;
}
