#include "service/store/names.h"

#include <ctype.h>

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
