#include "api/routes/batch_body.h"

#include <stdarg.h>
#include <stdio.h>

#include "api/json/reader.h"
#include "api/routes/syntax.h"
#include "api/routes/wishes.h"
#include "service/base/units.h"

// An entry's fields. The settings come first, under their own numbers.
enum field {
    FIELD_ENCODING = WISHES,
    FIELD_KEY,
    FIELD_VALUE,
    FIELD_CONTENT_TYPE,
    FIELD_CONTENT_ENCODING,
    FIELD_ETAG,
    FIELDS,
};

static const struct text field_names[FIELDS] = {
    [WISH_TTL] = TEXT_INIT("ttl"),
    [WISH_EXPIRES] = TEXT_INIT("expires"),
    [WISH_IDLE] = TEXT_INIT("idle"),
    [WISH_PIN] = TEXT_INIT("pin"),
    [WISH_QUEUE] = TEXT_INIT("queue"),
    [FIELD_ENCODING] = TEXT_INIT("encoding"),
    [FIELD_KEY] = TEXT_INIT("key"),
    [FIELD_VALUE] = TEXT_INIT("value"),
    [FIELD_CONTENT_TYPE] = TEXT_INIT("content_type"),
    [FIELD_CONTENT_ENCODING] = TEXT_INIT("content_encoding"),
    [FIELD_ETAG] = TEXT_INIT("etag"),
};

static const struct shape {
    const char *name;    // of its array
    size_t values;       // that each member may have
    size_t text_bytes;   // of a short member
    size_t member_bytes; // what each is turned into
} shapes[] = {
    [BATCH_GET] = {"keys", 1, 12, sizeof(struct text) + sizeof(struct item)},
    [BATCH_DELETE] = {"keys", 1, 12, sizeof(struct change)},
    [BATCH_PUT] = {"entries", FIELDS + 1, 48, sizeof(struct change)},
    [BATCH_RECEIPTS] = {"receipts", 1, 20, sizeof(struct text) + sizeof(struct receipt)},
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
                  "The batch holds more than the limit of %d members. Split it.", BATCH_KEYS_MAX);
}

// The index of the member that the offset lies in, or -1. It only has to be right for JSON that is
// valid up to there.
static long member_at(struct text json, size_t offset)
{
    long depth = 0, index = 0;
    bool is_in_string = false;
    for (size_t i = 0; i < offset; i++) {
        char byte = json.data[i];
        i += is_in_string && byte == '\\';
        is_in_string ^= byte == '"';
        if (is_in_string)
            continue;
        depth += (byte == '{' || byte == '[') - (byte == '}' || byte == ']');
        index += byte == ',' && depth == 2;
    }
    return depth >= 2 ? index : -1;
}

static bool refuse_json(struct batch_body *body, const char *name, struct text json,
                        struct json_error error)
{
    size_t offset = MIN(error.offset, json.length);
    char member[48] = "";
    long index = member_at(json, offset);
    if (index >= 0)
        snprintf(member, sizeof member, "%s[%ld], on ", name, index);
    return refuse(body, PROBLEM_BAD_JSON, "The body %s: see %sline %zu, at byte %zu.", error.reason,
                  member, json_line_at(json, offset), error.offset);
}

// Parses {"<name>":[...]}. NULL when it is refused.
static const cJSON *read_list(struct batch_body *body, const struct shape *shape, struct text json)
{
    const char *name = shape->name;
    if (text_trim(json).length == 0) {
        refuse(body, PROBLEM_MISSING_BODY, "The body is empty. Send {\"%s\":[...]}.", name);
        return NULL;
    }
    // Each value may count twice in the arena, and a few are spare for a clearer message.
    json_arena_open(&body->arena, 2 * (BATCH_KEYS_MAX + 8) * shape->values);
    struct json_error error;
    const cJSON *root = json_parse(json, &error);
    json_arena_close();
    if (!root) {
        (void)(body->arena.failure ? refuse_size(body) : refuse_json(body, name, json, error));
        return NULL;
    }
    const cJSON *list = cJSON_IsObject(root) ? root->child : NULL;
    for (const cJSON *field = list; field; field = field->next) {
        bool is_known = text_matches(text_trim(text_of(field->string)), text_of(name));
        if (!is_known || field != list) {
            refuse(body, PROBLEM_BAD_BATCH, "The field \"%.80s\" is %s. Send {\"%s\":[...]}.",
                   field->string, is_known ? "repeated" : "unknown", name);
            return NULL;
        }
    }
    if (cJSON_IsArray(list))
        return list;
    refuse(body, PROBLEM_BAD_BATCH, "The body has no array \"%s\". Send {\"%s\":[...]}.", name,
           name);
    return NULL;
}

// The functions below return NULL, or a phrase that completes "... is".

static const char *read_key(const cJSON *item, struct text *key)
{
    if (!cJSON_IsString(item))
        return item ? "not a string" : "missing";
    *key = text_of(item->valuestring);
    return key_check(*key);
}

static const char *read_duration(const cJSON *item, uint64_t *milliseconds)
{
    if (cJSON_IsString(item))
        return units_parse_duration(text_of(item->valuestring), milliseconds);
    return cJSON_IsNumber(item) ? units_duration_of(item->valuedouble, milliseconds)
                                : "not a number of seconds or a duration such as \"5m\"";
}

static const char *read_date(const cJSON *item, int64_t *unix_ms)
{
    if (cJSON_IsString(item))
        return units_parse_date(text_of(item->valuestring), unix_ms);
    return cJSON_IsNumber(item) ? units_date_of(item->valuedouble, unix_ms)
                                : "not Unix seconds or a time such as \"2030-01-31T09:00:00Z\"";
}

static const char *read_truth(const cJSON *item, bool *truth)
{
    *truth = cJSON_IsTrue(item);
    return cJSON_IsBool(item) || units_parse_boolean(text_of(cJSON_GetStringValue(item)), truth)
               ? NULL
               : "not true or false";
}

static const char *read_queue(const cJSON *item, char name[QUEUE_NAME_ROOM])
{
    if (!cJSON_IsString(item))
        return "not a string";
    return *item->valuestring ? queue_name_parse(text_of(item->valuestring), name) : NULL;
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

static const char *read_field(const cJSON *const *fields, unsigned field, struct item *entry,
                              struct wishes *wishes)
{
    const cJSON *item = fields[field];
    switch (field) {
    case WISH_TTL:
        return read_duration(item, &wishes->ttl_ms);
    case WISH_EXPIRES:
        return read_date(item, &wishes->expires_at);
    case WISH_IDLE:
        return read_duration(item, &wishes->idle_ms);
    case WISH_PIN:
        return read_truth(item, &wishes->pin);
    case WISH_QUEUE:
        return read_queue(item, wishes->queue);
    case FIELD_ENCODING:
        return text_matches(text_trim(text_of(cJSON_GetStringValue(item))), TEXT("base64"))
                   ? NULL
                   : "not \"base64\": leave it out for text";
    case FIELD_KEY:
        return read_key(item, &entry->key);
    case FIELD_VALUE:
        return read_value(item, fields[FIELD_ENCODING] != NULL, &entry->value);
    case FIELD_CONTENT_TYPE:
        return read_label(item, &entry->labels.content_type);
    case FIELD_CONTENT_ENCODING:
        return read_label(item, &entry->labels.content_encoding);
    default:
        return NULL;
    }
}

// Sets a bit in `*given` for each field.
static bool find_fields(struct batch_body *body, const cJSON *object, size_t index,
                        const cJSON **fields, unsigned *given)
{
    if (!cJSON_IsObject(object))
        return refuse(body, PROBLEM_BAD_BATCH,
                      "entries[%zu] is not an object with a key and a value.", index);
    struct text stray = json_find_fields(object, field_names, FIELDS, fields);
    bool is_known = false;
    for (unsigned field = 0; field < FIELDS; field++) {
        *given |= (unsigned)(fields[field] != NULL) << field;
        is_known |= stray.data && text_matches(stray, field_names[field]);
    }
    return !stray.data ||
           refuse(
               body, PROBLEM_BAD_BATCH,
               "entries[%zu]: the field \"%.*s\" is %s. An entry has key and value, and may have "
               "ttl, expires, idle, pin, queue, encoding, content_type and content_encoding.",
               index, TEXT_SHOWN(stray), is_known ? "repeated" : "unknown");
}

static bool check_entry(struct batch_body *body, const struct item *entry, size_t index,
                        const struct config *config)
{
    const struct settings *settings = &entry->settings;
    bool is_timer = item_has_queue(entry);
    if (is_timer && !settings->ttl_ms && !settings->fixed_deadline && !settings->idle_ms)
        return refuse(body, PROBLEM_BAD_BATCH,
                      "entries[%zu] has a queue and no deadline. Give ttl, expires or idle.",
                      index);
    size_t limit = is_timer ? MIN(config->max_value, TIMER_VALUE_MAX) : config->max_value;
    return entry->value.length <= limit ||
           refuse(body, PROBLEM_VALUE_TOO_LARGE,
                  "entries[%zu].value is over the limit of %zu bytes%s. Store a smaller value%s.",
                  index, limit, is_timer ? " for a timer" : "",
                  limit == config->max_value ? ", or raise --max-value" : "");
}

static bool read_entry(struct batch_body *body, const cJSON *object, size_t index,
                       const struct config *config)
{
    const cJSON *fields[FIELDS] = {0};
    unsigned given = 0;
    if (!find_fields(body, object, index, fields, &given))
        return false;
    struct change *change = &body->changes[body->count++];
    *change = (struct change){.action = CACHE_STORE};
    struct wishes wishes = {0};
    // In order, so that a wrong encoding is reported before the value that it garbles.
    for (unsigned rest = given | 1U << FIELD_KEY | 1U << FIELD_VALUE; rest; rest &= rest - 1) {
        unsigned field = (unsigned)__builtin_ctz(rest);
        const char *error = read_field(fields, field, &change->item, &wishes);
        if (error)
            return refuse(body, PROBLEM_BAD_BATCH, "entries[%zu].%s is %s.", index,
                          field_names[field].data, error);
    }
    const char *conflict = wishes_conflict(&wishes, given);
    if (conflict)
        return refuse(body, PROBLEM_BAD_BATCH, "entries[%zu]: %s.", index, conflict);
    wishes_apply(&wishes, given, config->default_ttl_ms, 0, change);
    if (!fields[FIELD_CONTENT_TYPE] && !fields[FIELD_ENCODING])
        change->item.labels.content_type = TEXT("text/plain; charset=utf-8");
    if (!check_entry(body, &change->item, index, config))
        return false;
    if (cache_prepare_value(change))
        return true;
    body->arena.failure = JSON_ARENA_NO_MEMORY;
    return refuse_size(body);
}

static bool read_string(struct batch_body *body, enum batch_kind kind, const cJSON *item)
{
    struct text text = text_of(cJSON_GetStringValue(item));
    const char *error = kind != BATCH_RECEIPTS ? read_key(item, &text)
                        : text.data            ? NULL
                                               : "not a string";
    if (error)
        return refuse(body, PROBLEM_BAD_BATCH, "%s[%zu] is %s.", shapes[kind].name, body->count,
                      error);
    if (kind == BATCH_DELETE)
        body->changes[body->count] = (struct change){CACHE_DELETE, .item.key = text};
    else
        body->texts[body->count] = text;
    if (kind == BATCH_RECEIPTS)
        body->receipts[body->count] = receipt_parse(text);
    body->count++;
    return true;
}

size_t batch_body_cost(enum batch_kind kind, size_t length)
{
    const struct shape *shape = &shapes[kind];
    size_t members = MIN(length / shape->text_bytes, BATCH_KEYS_MAX);
    return length + members * (shape->member_bytes + MIN(shape->values, 4) * sizeof(cJSON));
}

bool batch_body_read(struct batch_body *body, enum batch_kind kind, struct text json,
                     const struct config *config)
{
    body->arena = (struct json_arena){0};
    body->count = 0;
    body->changes = NULL;
    const cJSON *list = read_list(body, &shapes[kind], json), *item;
    if (!list)
        return false;
    size_t count = (size_t)cJSON_GetArraySize(list), index = 0;
    void *room = count <= BATCH_KEYS_MAX
                     ? json_arena_take(&body->arena, count * shapes[kind].member_bytes + 1)
                     : NULL;
    if (!room)
        return refuse_size(body);
    body->texts = room;
    body->items = (struct item *)(body->texts + count);
    body->receipts = (struct receipt *)(body->texts + count);
    body->changes = kind == BATCH_PUT || kind == BATCH_DELETE ? room : NULL;
    cJSON_ArrayForEach (item, list) {
        if (kind != BATCH_PUT ? !read_string(body, kind, item)
                              : !cJSON_IsNull(item) && !read_entry(body, item, index, config))
            return false;
        index++;
    }
    return true;
}

void batch_body_free(struct batch_body *body)
{
    for (size_t i = 0; body->changes && i < body->count; i++)
        if (body->changes[i].body.data)
            buffer_free(&body->changes[i].body);
    body->changes = NULL;
    json_arena_free(&body->arena);
}
