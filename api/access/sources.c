#include "api/access/sources.h"

#include <ctype.h>
#include <stdarg.h>

#include "api/json/reader.h"
#include "service/store/names.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

static const struct {
    const char *flag, *variable;
    enum access allows;
} kinds[TOKEN_KINDS] = {
    [TOKENS_ADMIN] = {"--token-file", "LAPSE_TOKEN", ACCESS_ADMIN},
    [TOKENS_READ] = {"--read-token-file", "LAPSE_READ_TOKEN", ACCESS_READ},
    [TOKENS_SCOPED] = {.flag = "--access-file"},
};

enum field {
    FIELD_TOKEN,
    FIELD_ALLOW,
    FIELD_NAME,
    FIELD_PREFIX,
    FIELD_QUEUES,
    FIELDS,
};

static const struct text field_names[FIELDS] = {
    TEXT_INIT("token"),  TEXT_INIT("allow"),  TEXT_INIT("name"),
    TEXT_INIT("prefix"), TEXT_INIT("queues"),
};

struct reading {
    const struct token_source *source;
    struct keyring *keyring;
    char origin[CONFIG_ERROR_MAX / 2]; // how far it has come: "--token-file PATH, line 2"
    char *error;
};

// `number` counts from 1, and is 0 for the source as a whole.
static void move_to(struct reading *reading, const char *unit, size_t number)
{
    const struct token_source *source = reading->source;
    char *origin = reading->origin;
    if (!source->path)
        snprintf(origin, sizeof reading->origin, "%s", kinds[source->kind].variable);
    else if (number)
        snprintf(origin, sizeof reading->origin, "%s %.100s, %s %zu", kinds[source->kind].flag,
                 source->path, unit, number);
    else
        snprintf(origin, sizeof reading->origin, "%s %.100s", kinds[source->kind].flag,
                 source->path);
}

static bool refuse(const struct reading *reading, const char *format, ...) PRINTF_LIKE(2);

static bool refuse(const struct reading *reading, const char *format, ...)
{
    size_t length = (size_t)snprintf(reading->error, CONFIG_ERROR_MAX, "%s: ", reading->origin);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reading->error + length, CONFIG_ERROR_MAX - length, format, arguments);
    va_end(arguments);
    return false;
}

// With a NUL after it. Without memory it is empty, and the arena remembers.
static struct text keep(const struct reading *reading, struct text text)
{
    char *copy = json_arena_take(&reading->keyring->arena, text.length + 1);
    if (!copy)
        return TEXT("");
    *text_copy(copy, text) = '\0';
    return (struct text){copy, text.length};
}

static bool add_token(const struct reading *reading, struct text token, const struct rights *rights)
{
    if (token.length == 0 || token.length > CONFIG_TOKEN_MAX)
        return refuse(reading, "it is not a token of 1 to %d bytes", CONFIG_TOKEN_MAX);
    for (size_t i = 0; i < token.length; i++)
        if (iscntrl((unsigned char)token.data[i]))
            return refuse(reading, "it is not a token: it must be one line of ASCII or UTF-8");
    keyring_add(reading->keyring, keep(reading, token), rights,
                keep(reading, text_of(reading->origin)).data);
    return true;
}

// Editors add a byte order mark and line ends, which are no part of a token.
static struct text trim_line(struct text line)
{
    bool has_mark = text_starts_with(line, TEXT(BYTE_ORDER_MARK));
    return text_trim(text_skip(line, has_mark ? strlen(BYTE_ORDER_MARK) : 0));
}

static bool is_json(struct text content)
{
    content = trim_line(content);
    return content.length && (content.data[0] == '[' || content.data[0] == '{') &&
           memmem(content.data, content.length, "\":", 2);
}

static bool read_tokens(struct reading *reading)
{
    struct rights rights = {.allows = kinds[reading->source->kind].allows};
    struct text rest = reading->source->content;
    if (!reading->source->path)
        return add_token(reading, trim_line(rest), &rights);
    // Some of its lines would become tokens that anyone can guess.
    if (is_json(rest))
        return refuse(reading, "it holds JSON: give that to --access-file");
    if (text_starts_with(trim_line(rest), TEXT("-----BEGIN ")))
        return refuse(reading, "it holds PEM, not tokens");
    bool has_token = false;
    for (size_t number = 1; rest.data; number++) {
        struct text line = trim_line(text_split(&rest, '\n'));
        if (line.length == 0 || line.data[0] == '#')
            continue;
        move_to(reading, "line", number);
        if (!add_token(reading, line, &rights))
            return false;
        has_token = true;
    }
    return has_token || refuse(reading, "it holds no token, only empty lines or # comments");
}

static bool read_queues(const struct reading *reading, const cJSON *list, struct rights *rights)
{
    if (!cJSON_IsArray(list))
        return refuse(reading, "queues is not a list of names");
    struct text *queues = json_arena_take(&reading->keyring->arena,
                                          (size_t)cJSON_GetArraySize(list) * sizeof *queues);
    rights->queues = queues;
    for (const cJSON *item = list->child; item && queues; item = item->next) {
        char name[QUEUE_NAME_ROOM];
        const char *error = queue_name_parse(text_of(cJSON_GetStringValue(item)), name);
        if (error)
            return refuse(reading, "queues[%zu] is %s", rights->queue_count, error);
        queues[rights->queue_count++] = keep(reading, text_of(name));
    }
    return true;
}

static bool read_scope(const struct reading *reading, const cJSON *const *fields,
                       struct rights *rights)
{
    rights->lists_queues = fields[FIELD_PREFIX] || fields[FIELD_QUEUES];
    if (rights->lists_queues && rights->allows != ACCESS_READ && rights->allows != ACCESS_WRITE)
        return refuse(reading, "prefix and queues go only with allow \"read\" or \"write\"");
    rights->prefix = text_of(cJSON_GetStringValue(fields[FIELD_PREFIX]));
    const char *error = fields[FIELD_PREFIX] ? key_check(rights->prefix) : NULL;
    if (error)
        return refuse(reading, "prefix is %s", error);
    return !fields[FIELD_QUEUES] || read_queues(reading, fields[FIELD_QUEUES], rights);
}

static bool read_entry(const struct reading *reading, const cJSON *entry)
{
    const cJSON *fields[FIELDS] = {0};
    // The stray's name is not shown, since it may be a token in the wrong place.
    if (!cJSON_IsObject(entry) || json_find_fields(entry, field_names, FIELDS, fields).data)
        return refuse(reading, "it must be an object with token and allow, and may have name, "
                               "prefix and queues, each once and nothing else");
    for (enum field field = 0; field < FIELD_QUEUES; field++)
        if (fields[field] ? !cJSON_IsString(fields[field]) : field <= FIELD_ALLOW)
            return refuse(reading, "%s is %s", field_names[field].data,
                          fields[field] ? "not a string" : "missing");

    struct rights rights = {.name = text_of(cJSON_GetStringValue(fields[FIELD_NAME])),
                            .allows = ACCESS_METRICS};
    struct text allow = text_trim(text_of(fields[FIELD_ALLOW]->valuestring));
    while (rights.allows < ACCESS_LEVELS && !text_matches(allow, access_names[rights.allows]))
        rights.allows++;
    if (rights.allows == ACCESS_LEVELS)
        return refuse(reading, "allow is not admin, write, read or metrics");
    return read_scope(reading, fields, &rights) &&
           add_token(reading, text_trim(text_of(fields[FIELD_TOKEN]->valuestring)), &rights);
}

static bool read_access_file(struct reading *reading)
{
    struct text json = reading->source->content;
    struct json_error error;
    const cJSON *list = json_parse(json, &error);
    if (!list && reading->keyring->arena.failure)
        return true; // sealing reports it
    if (!list) {
        move_to(reading, "line", json_line_at(json, error.offset));
        return refuse(reading, "it %s", error.reason);
    }
    if (!cJSON_IsArray(list))
        return refuse(reading, "it is not a list such as [{\"token\":\"...\",\"allow\":\"read\"}]");
    size_t number = 0;
    for (const cJSON *entry = list->child; entry; entry = entry->next) {
        move_to(reading, "entry", ++number);
        if (!read_entry(reading, entry))
            return false;
    }
    return true;
}

bool sources_read(const struct token_source *sources, size_t count, struct keyring *keyring,
                  char error[CONFIG_ERROR_MAX])
{
    json_arena_open(&keyring->arena, SIZE_MAX);
    bool is_valid = true;
    for (size_t i = 0; i < count && is_valid; i++) {
        struct reading reading = {.source = &sources[i], .keyring = keyring, .error = error};
        move_to(&reading, NULL, 0);
        is_valid =
            sources[i].kind == TOKENS_SCOPED ? read_access_file(&reading) : read_tokens(&reading);
    }
    json_arena_close();
    return is_valid && keyring_seal(keyring, error);
}
