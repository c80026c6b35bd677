// Any value, written as JSON, is read back whole by cJSON.
#include <cJSON.h>
#include <nettle/base64.h>
#include <unistr.h>

#include "api/json/writer.h"
#include "api/routes/query.h"
#include "tests/fuzz/harness.h"

static struct buffer write_object(const struct item *item, size_t limit)
{
    struct buffer out = {.limit = limit};
    buffer_append(&out, TEXT("{\"size\":"));
    json_unsigned(&out, item->value.length);
    json_value_members(&out, item);
    json_ttl_member(&out, item->value.length);
    buffer_append(&out, TEXT("}"));
    fuzz_keep(out.data);
    return out;
}

static struct text member(const cJSON *object, const char *name)
{
    return text_of(cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(object, name)));
}

static struct text base64_of(struct text bytes)
{
    size_t length = BASE64_ENCODE_RAW_LENGTH(bytes.length);
    char *encoded = fuzz_keep(malloc(length + 1));
    base64_encode_raw(encoded, bytes.length, (const uint8_t *)bytes.data);
    return (struct text){encoded, length};
}

void fuzz(struct text input)
{
    struct text label = label_check(input) ? TEXT("") : input;
    const struct item *item = &(struct item){.value = input, .labels = {label, label}};
    struct buffer out = write_object(item, 0);
    // cJSON lets these pass; other parsers, and the lines of an event stream, do not.
    CHECK(!out.failure && !u8_check((const uint8_t *)out.data, out.length));
    for (size_t i = 0; i < out.length; i++)
        CHECK((unsigned char)out.data[i] >= ' ');

    cJSON *object = cJSON_ParseWithOpts(fuzz_string(buffer_text(&out)), NULL, true);
    bool is_text = strlen(fuzz_string(input)) == input.length &&
                   !u8_check((const uint8_t *)input.data, input.length);
    CHECK(object && text_equals(member(object, "value"), is_text ? input : base64_of(input)));
    CHECK(text_equals(member(object, "encoding"), is_text ? TEXT("") : TEXT("base64")));
    CHECK(text_equals(member(object, "content_type"), label));
    CHECK(text_equals(member(object, "content_encoding"), label));
    const cJSON *ttl = cJSON_GetObjectItem(object, "ttl");
    CHECK(input.length ? cJSON_GetNumberValue(ttl) == (double)input.length / 1000 : !ttl);
    cJSON_Delete(object);

    // What is cut short always says so.
    CHECK(write_object(item, out.length).failure == BUFFER_OK);
    CHECK(write_object(item, out.length - 1 - input.length / 2).failure == BUFFER_OVER_LIMIT);
}
