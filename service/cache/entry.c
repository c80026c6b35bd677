#include "service/cache/entry.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "service/base/check.h"
#include "service/base/macros.h"

// The numbers live in memory only, so this list may change between releases.
static const struct text common_types[] = {
    TEXT_INIT(""),
    TEXT_INIT("application/json"),
    TEXT_INIT("application/json; charset=utf-8"),
    TEXT_INIT("application/octet-stream"),
    TEXT_INIT("application/x-www-form-urlencoded"),
    TEXT_INIT("text/plain"),
    TEXT_INIT("text/plain; charset=utf-8"),
    TEXT_INIT("text/plain;charset=UTF-8"),
    TEXT_INIT("text/html"),
    TEXT_INIT("text/html; charset=utf-8"),
};

struct label_layout {
    unsigned common_type, length;
};

static struct label_layout lay_out(struct labels labels)
{
    for (unsigned i = 0; i < COUNT_OF(common_types) && !labels.content_encoding.length; i++)
        if (text_equals(labels.content_type, common_types[i]))
            return (struct label_layout){.common_type = i};
    return (struct label_layout){
        .length = (unsigned)(labels.content_type.length + labels.content_encoding.length + 2)};
}

size_t entry_value_offset(struct text key, struct labels labels)
{
    return offsetof(struct entry, bytes) + key.length + lay_out(labels).length;
}

struct entry *entry_adopt(void *block, struct text key, struct labels labels, size_t value_length)
{
    CHECK(key.length <= ENTRY_KEY_MAX && value_length <= ENTRY_VALUE_MAX);
    CHECK(MAX(labels.content_type.length, labels.content_encoding.length) <= ENTRY_LABEL_MAX);
    struct label_layout layout = lay_out(labels);
    struct entry *entry = block;
    entry->stamp = 0;
    atomic_init(&entry->references, 1);
    entry->value_length = (uint32_t)value_length;
    entry->key_length = (uint16_t)key.length;
    entry->common_type = layout.common_type;
    entry->labels_length = layout.length;

    char *out = text_copy(entry->bytes, key);
    if (layout.length) {
        out = text_copy(out, labels.content_type);
        *out++ = '\0';
        *text_copy(out, labels.content_encoding) = '\0';
    }
    return entry;
}

struct entry *entry_create(struct text key, struct labels labels, struct text value)
{
    size_t offset = entry_value_offset(key, labels);
    char *block = malloc(entry_block_size(offset + value.length));
    if (!block)
        return NULL;
    text_copy(block + offset, value);
    return entry_adopt(block, key, labels, value.length);
}

struct labels entry_labels(const struct entry *entry)
{
    if (entry->labels_length == 0)
        return (struct labels){.content_type = common_types[entry->common_type]};
    struct text type = text_of(entry->bytes + entry->key_length);
    return (struct labels){type, text_of(type.data + type.length + 1)};
}
