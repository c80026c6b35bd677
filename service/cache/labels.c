#include "service/cache/labels.h"

#include "service/base/macros.h"

// The labels follow as "type\0encoding\0".
#define SPELLED_OUT ((1U << LABELS_CODE_BITS) - 1)

static const struct text common_types[] = {
    TEXT_INIT(""),
    TEXT_INIT("application/json"),
    TEXT_INIT("text/plain; charset=utf-8"),
    TEXT_INIT("application/json; charset=utf-8"),
    TEXT_INIT("application/octet-stream"),
    TEXT_INIT("application/x-www-form-urlencoded"),
    TEXT_INIT("text/plain"),
    TEXT_INIT("text/plain;charset=UTF-8"),
    TEXT_INIT("text/html"),
    TEXT_INIT("text/html; charset=utf-8"),
};

unsigned labels_code(struct labels labels)
{
    for (unsigned code = 0; code < COUNT_OF(common_types) && !labels.content_encoding.length;
         code++)
        if (text_equals(labels.content_type, common_types[code]))
            return code;
    return SPELLED_OUT;
}

size_t labels_packed_size(struct labels labels, unsigned code)
{
    return code == SPELLED_OUT ? labels.content_type.length + labels.content_encoding.length + 2
                               : 0;
}

// A counter that is rewritten in place keeps its labels where they are.
static char *pack_one(char *out, struct text label)
{
    if (label.data != out)
        text_copy(out, label);
    out[label.length] = '\0';
    return out + label.length + 1;
}

char *labels_pack(char *out, struct labels labels, unsigned code)
{
    return code == SPELLED_OUT
               ? pack_one(pack_one(out, labels.content_type), labels.content_encoding)
               : out;
}

const char *labels_unpack(const char *bytes, unsigned code, struct labels *labels)
{
    if (code != SPELLED_OUT) {
        *labels = (struct labels){.content_type = common_types[code]};
        return bytes;
    }
    labels->content_type = text_of(bytes);
    labels->content_encoding = text_of(bytes + labels->content_type.length + 1);
    return labels->content_encoding.data + labels->content_encoding.length + 1;
}
