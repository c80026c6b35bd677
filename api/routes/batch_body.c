#include "api/routes/batch_body.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "api/json/reader.h"
#include "api/routes/syntax.h"
#include "service/base/units.h"

enum field {
    FIELD_KEY,
    FIELD_VALUE,
    FIELD_TTL,
    FIELD_IDLE,
    FIELD_ENCODING,
    FIELD_CONTENT_TYPE,
    FIELD_CONTENT_ENCODING,
    FIELD_ETAG,
    FIELDS,
};

static const struct text field_names[FIELDS] = {
    TEXT_INIT("key"),
    TEXT_INIT("value"),
    TEXT_INIT("ttl"),
    TEXT_INIT("idle"),
    TEXT_INIT("encoding"),
    TEXT_INIT("content_type"),
    TEXT_INIT("content_encoding"),
    TEXT_INIT("etag"),
};

static bool refuse(struct batch_body *body, enum problem problem, const char *format, ...)
    PRINTF_LIKE(3);

static bool refuse(struct batch_body *body, enum problem problem, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(body->detail, sizeof body->detail, format, arguments);
    va_end(arguments);
    body->problem = problem;
    return false;
}

static bool refuse_size(struct batch_body *body)
{
    if (body->arena.failure == JSON_ARENA_NO_MEMORY)
        return refuse(body, PROBLEM_OUT_OF_MEMORY, "There was no memory to read the batch in.");
    return refuse(body, PROBLEM_BATCH_TOO_LARGE,
                  "The batch holds more than the limit of %d keys. Split it.", BATCH_KEYS_MAX);
}

static bool refuse_json(struct batch_body *body, struct text json, struct json_error error)
{
    size_t line = 1;
    for (size_t i = 0; i < MIN(error.offset, json.length); i++)
        line += json.data[i] == '\n';
    return refuse(body, PROBLEM_BAD_JSON, "The body %s: see line %zu, at byte %zu.", error.reason,
                  line, error.offset);
}

// Parses {"<name>":[...]}, and sets aside a key and `extra_size` bytes for each item of the array.
static bool read_list(struct batch_body *body, struct text json, const char *name,
                      size_t extra_size, size_t values_per_item, const cJSON **list)
{
    // Each value may count twice in the arena, and a few are spare for a clearer message.
    json_arena_open(&body->arena, 2 * (BATCH_KEYS_MAX + 8) * values_per_item);
    if (text_trim(json).length == 0)
        return refuse(body, PROBLEM_MISSING_BODY, "The body is empty. Send {\"%s\":[...]}.", name);
    struct json_error error;
    const cJSON *root = json_parse(json, &error);
    if (!root)
        return body->arena.failure ? refuse_size(body) : refuse_json(body, json, error);

    *list = cJSON_IsObject(root) ? root->child : NULL;
    for (const cJSON *field = *list; field; field = field->next) {
        bool is_known = text_matches(text_trim(text_of(field->string)), text_of(name));
        if (!is_known || field != *list)
            return refuse(body, PROBLEM_BAD_BATCH,
                          "The field \"%.80s\" is %s. Send {\"%s\":[...]}.", field->string,
                          is_known ? "repeated" : "unknown", name);
    }
    if (!cJSON_IsArray(*list))
        return refuse(body, PROBLEM_BAD_BATCH, "The body has no array \"%s\". Send {\"%s\":[...]}.",
                      name, name);
    size_t count = (size_t)cJSON_GetArraySize(*list);
    body->count = 0;
    body->keys = count <= BATCH_KEYS_MAX
                     ? cJSON_malloc(count * (sizeof *body->keys + extra_size) + 1)
                     : NULL;
    if (!body->keys)
        return refuse_size(body);
    body->entries = (struct batch_entry *)(body->keys + count);
    return true;
}

// The functions below return NULL, or a phrase that completes "... is".

static const char *read_key(const cJSON *item, struct text *key)
{
    if (!cJSON_IsString(item))
        return item ? "not a string" : "missing";
    *key = text_of(item->valuestring);
    return key_check(*key);
}

bool batch_body_read_keys(struct batch_body *body, struct text json)
{
    const cJSON *list = NULL, *item;
    if (!read_list(body, json, "keys", 0, 1, &list))
        return false;
    cJSON_ArrayForEach (item, list) {
        const char *error = read_key(item, &body->keys[body->count]);
        if (error)
            return refuse(body, PROBLEM_BAD_BATCH, "keys[%zu] is %s.", body->count, error);
        body->count++;
    }
    return true;
}

static const char *read_duration(const cJSON *item, uint64_t *milliseconds)
{
    if (cJSON_IsString(item))
        return units_parse_duration(text_of(item->valuestring), milliseconds);
    if (!cJSON_IsNumber(item))
        return "not a number of seconds or a duration such as \"5m\"";
    double seconds = item->valuedouble;
    if (!(seconds >= 0 && seconds <= (double)DURATION_MAX_MS / 1000))
        return "not from 0 to 10 years";
    // 1.1 is a little over 1.1 as a double, and must not be rounded up for that.
    *milliseconds = (uint64_t)(seconds * 1000);
    *milliseconds += (double)*milliseconds / 1000 < seconds;
    return NULL;
}

static const char *read_label(const cJSON *item, struct text *label)
{
    if (!cJSON_IsString(item))
        return "not a string";
    *label = text_trim(text_of(item->valuestring));
    return label_check(*label);
}

static const char *read_value(const cJSON *item, bool is_base64, struct text *value)
{
    if (!cJSON_IsString(item))
        return item ? "not a string: to store JSON or a number, send its text" : "missing";
    if (is_base64)
        return json_decode_base64(item->valuestring, value) ? NULL : "not base64 with padding";
    *value = text_of(item->valuestring);
    return NULL;
}

static const char *read_field(const cJSON *const *fields, enum field field, struct text *key,
                              struct batch_entry *entry)
{
    const cJSON *item = fields[field];
    switch (field) {
    case FIELD_KEY:
        return read_key(item, key);
    case FIELD_VALUE:
        return read_value(item, fields[FIELD_ENCODING] != NULL, &entry->value);
    case FIELD_TTL:
        return read_duration(item, &entry->ttl_ms);
    case FIELD_IDLE:
        return read_duration(item, &entry->idle_ms);
    case FIELD_ENCODING:
        return text_matches(text_trim(text_of(cJSON_GetStringValue(item))), TEXT("base64"))
                   ? NULL
                   : "not \"base64\": leave it out for text";
    case FIELD_CONTENT_TYPE:
        return read_label(item, &entry->labels.content_type);
    case FIELD_CONTENT_ENCODING:
        return read_label(item, &entry->labels.content_encoding);
    default:
        return NULL;
    }
}

// A field that is null counts as left out.
static bool find_fields(struct batch_body *body, const cJSON *object, size_t index,
                        const cJSON **fields)
{
    if (!cJSON_IsObject(object))
        return refuse(body, PROBLEM_BAD_BATCH,
                      "entries[%zu] is not an object with a key and a value.", index);
    unsigned seen = 0;
    const cJSON *item;
    cJSON_ArrayForEach (item, object) {
        struct text name = text_trim(text_of(item->string));
        enum field field = 0;
        while (field < FIELDS && !text_matches(name, field_names[field]))
            field++;
        if (field == FIELDS || (seen >> field & 1))
            return refuse(body, PROBLEM_BAD_BATCH,
                          "entries[%zu]: the field \"%.*s\" is %s. An entry has key and value, and "
                          "may have ttl, idle, encoding, content_type and content_encoding.",
                          index, TEXT_SHOWN(name), field == FIELDS ? "unknown" : "repeated");
        seen |= 1U << field;
        fields[field] = cJSON_IsNull(item) ? NULL : item;
    }
    return true;
}

static bool read_entry(struct batch_body *body, const cJSON *object, size_t index,
                       const struct config *config)
{
    const cJSON *fields[FIELDS] = {0};
    if (!find_fields(body, object, index, fields))
        return false;
    struct text *key = &body->keys[body->count];
    struct batch_entry *entry = &body->entries[body->count++];
    *entry = (struct batch_entry){.ttl_ms = fields[FIELD_IDLE] ? 0 : config->default_ttl_ms};
    // From the last, so that a wrong encoding is reported before the value that it garbles.
    for (enum field field = FIELDS; field-- > 0;) {
        const char *error =
            fields[field] || field <= FIELD_VALUE ? read_field(fields, field, key, entry) : NULL;
        if (error)
            return refuse(body, PROBLEM_BAD_BATCH, "entries[%zu].%s is %s.", index,
                          field_names[field].data, error);
    }
    if (!entry->labels.content_type.length && !fields[FIELD_ENCODING])
        entry->labels.content_type = TEXT("text/plain; charset=utf-8");
    return entry->value.length <= config->max_value ||
           refuse(body, PROBLEM_VALUE_TOO_LARGE,
                  "entries[%zu].value is over the limit of %" PRIu64
                  " bytes. Store a smaller value, or raise --max-value.",
                  index, config->max_value);
}

bool batch_body_read_entries(struct batch_body *body, struct text json, const struct config *config)
{
    const cJSON *list = NULL, *item;
    if (!read_list(body, json, "entries", sizeof *body->entries, FIELDS + 1, &list))
        return false;
    size_t index = 0;
    cJSON_ArrayForEach (item, list) {
        if (!cJSON_IsNull(item) && !read_entry(body, item, index, config))
            return false;
        index++;
    }
    return true;
}

void batch_body_free(struct batch_body *body)
{
    json_arena_close(&body->arena);
}
