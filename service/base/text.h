// A borrowed run of bytes, not NUL-terminated. `data` is NULL when there is none at all.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <strings.h>

struct text {
    const char *data;
    size_t length;
};

#define TEXT(literal) ((struct text){"" literal, sizeof(literal) - 1})
// The same for a static initializer.
// clang-format off
#define TEXT_INIT(literal) {"" literal, sizeof(literal) - 1}
// clang-format on
// The arguments of "%.*s", cut to a length that suits a message.
#define TEXT_SHOWN(text) (int)((text).length < 80 ? (text).length : 80), (text).data

static inline struct text text_of(const char *string)
{
    return (struct text){string, string ? strlen(string) : 0};
}

static inline struct text text_skip(struct text text, size_t count)
{
    return (struct text){text.data + count, text.length - count};
}

// Returns the end of the copy.
static inline char *text_copy(char *out, struct text text)
{
    return text.length ? mempcpy(out, text.data, text.length) : out;
}

static inline bool text_starts_with(struct text text, struct text prefix)
{
    return text.length >= prefix.length &&
           (prefix.length == 0 || memcmp(text.data, prefix.data, prefix.length) == 0);
}

static inline bool text_equals(struct text a, struct text b)
{
    return a.length == b.length && text_starts_with(a, b);
}

// As strcmp.
static inline int text_compare(struct text a, struct text b)
{
    size_t common = a.length < b.length ? a.length : b.length;
    return (common ? memcmp(a.data, b.data, common) : 0)
               ?: (a.length > b.length) - (a.length < b.length);
}

// Equal but for ASCII letter case. Most texts that are compared differ at once or not at all.
static inline bool text_matches(struct text a, struct text b)
{
    if (a.length != b.length)
        return false;
    for (size_t i = 0; i < a.length; i++)
        if (a.data[i] != b.data[i])
            return (a.data[i] ^ b.data[i]) == ('a' ^ 'A') &&
                   strncasecmp(a.data, b.data, a.length) == 0;
    return true;
}

// Drops spaces, tabs and line ends from both sides.
struct text text_trim(struct text text);

// Returns what precedes the first `separator` and leaves what follows it in `rest`. With no
// separator it returns everything, and `rest->data` becomes NULL.
struct text text_split(struct text *rest, char separator);

// The first byte that is NUL or not part of valid UTF-8, or NULL.
const char *text_find_binary(struct text text);

// UTF-8 with no NUL: what a JSON string can carry to any client.
static inline bool text_is_utf8(struct text text)
{
    return !text_find_binary(text);
}
