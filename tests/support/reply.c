#include "tests/support/support.h"

#include <string.h>
#include <unistr.h>

const char *reply_header(const struct reply *reply, const char *name)
{
    const char *label = text("\r\n%s:", name);
    const char *value = strcasestr(reply->head, label);
    if (!value)
        return NULL;
    value += strlen(label);
    value += strspn(value, " ");
    return text("%.*s", (int)strcspn(value, "\r"), value);
}

const cJSON *reply_json(const struct reply *reply)
{
    return json_parse(reply->body);
}

bool reply_is_text(const struct reply *reply)
{
    return strlen(reply->body) == reply->size &&
           !u8_check((const uint8_t *)reply->body, reply->size);
}
