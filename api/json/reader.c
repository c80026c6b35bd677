#include "api/json/reader.h"

#include <nettle/base64.h>

static cJSON *refuse(struct json_error *error, struct text body, const void *at, const char *reason)
{
    *error = (struct json_error){reason, (size_t)((const char *)at - body.data)};
    return NULL;
}

// cJSON reads \u0000, and \u with anything but four hex digits, as a NUL.
static const char *find_nul_escape(const char *string)
{
    for (const char *at = strchr(string, '\\'); at && at[1]; at = strchr(at + 2, '\\')) {
        char digits[5] = "";
        if (at[1] != 'u')
            continue;
        memcpy(digits, at + 2, strnlen(at + 2, 4));
        if (strspn(digits, "0123456789abcdefABCDEF") != 4 || strcmp(digits, "0000") == 0)
            return at;
    }
    return NULL;
}

cJSON *json_parse(struct text body, struct json_error *error)
{
    const char *at = text_find_binary(body);
    if (at)
        return refuse(error, body, at,
                      !*at ? "holds a NUL byte (if it is UTF-16, save it as UTF-8)"
                           : "is not UTF-8 (save it as UTF-8, and send binary values as base64)");
    const char *escape = find_nul_escape(body.data);
    if (escape)
        return refuse(error, body, escape,
                      strncmp(escape, "\\u0000", 6) == 0
                          ? "has \\u0000 in a string (send such a value as base64)"
                          : "has a \\u escape without four hex digits");

    const char *end = body.data;
    cJSON *root = cJSON_ParseWithLengthOpts(body.data, body.length + 1, &end, false);
    if (!root)
        return refuse(error, body, end, "is not valid JSON");
    end += strspn(end, " \t\r\n");
    return *end ? refuse(error, body, end, "goes on after its JSON value") : root;
}

size_t json_line_at(struct text body, size_t offset)
{
    size_t line = 1;
    for (size_t i = 0; i < offset && i < body.length; i++)
        line += body.data[i] == '\n';
    return line;
}

struct text json_find_fields(const cJSON *object, const struct text *names, unsigned count,
                             const cJSON **found)
{
    unsigned seen = 0;
    for (const cJSON *item = object->child; item; item = item->next) {
        struct text name = text_trim(text_of(item->string));
        unsigned field = 0;
        while (field < count && !text_matches(name, names[field]))
            field++;
        if (field == count || (seen >> field & 1))
            return name;
        seen |= 1U << field;
        found[field] = item->type == cJSON_NULL ? NULL : item;
    }
    return (struct text){0};
}

bool json_decode_base64(char *string, struct text *bytes)
{
    struct base64_decode_ctx decoder;
    base64_decode_init(&decoder);
    *bytes = (struct text){string, 0};
    return base64_decode_update(&decoder, &bytes->length, (uint8_t *)string, strlen(string),
                                string) &&
           base64_decode_final(&decoder);
}
