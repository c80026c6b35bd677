// An access file, or a token file. One that is taken gives each token what it says, and no more.
#include <cJSON.h>

#include "api/access/sources.h"
#include "tests/fuzz/harness.h"

static bool is_taken(enum token_kind kind, struct text content, struct keyring *keyring)
{
    char error[CONFIG_ERROR_MAX] = "";
    *keyring = (struct keyring){0};
    bool is_valid = sources_read(&(struct token_source){kind, "PATH", content}, 1, keyring, error);
    CHECK(is_valid ? !keyring_find(keyring, TEXT("")) : strstr(error, "-file PATH") != NULL);
    return is_valid;
}

static const cJSON *field_of(const cJSON *entry, const char *name)
{
    const cJSON *field = entry->child;
    while (field && !text_matches(text_trim(text_of(field->string)), text_of(name)))
        field = field->next;
    return cJSON_IsNull(field) ? NULL : field;
}

static struct text string_of(const cJSON *item)
{
    return text_of(cJSON_GetStringValue(item));
}

static void check_entry(const struct keyring *keyring, const cJSON *entry)
{
    const struct rights *rights =
        keyring_find(keyring, text_trim(string_of(field_of(entry, "token"))));
    const cJSON *prefix = field_of(entry, "prefix"), *queues = field_of(entry, "queues"), *queue;
    CHECK(rights && rights->allows >= ACCESS_METRICS);
    CHECK(
        text_matches(access_names[rights->allows], text_trim(string_of(field_of(entry, "allow")))));
    CHECK(text_equals(rights->prefix, string_of(prefix)) && !prefix == !rights->prefix.length);
    CHECK(rights_cover_queue(rights, TEXT("NOT LISTED")) == (!prefix && !queues));
    cJSON_ArrayForEach (queue, queues) {
        struct text name = text_trim(string_of(queue));
        CHECK(rights_cover_queue(rights, name));
        CHECK(!prefix || text_equals(keyring_home_of_queue(keyring, name), rights->prefix));
    }
}

static void check_lines(const struct keyring *keyring, struct text rest)
{
    while (rest.data) {
        struct text line = text_trim(text_split(&rest, '\n'));
        const struct rights *rights = keyring_find(keyring, line);
        if (!memchr(line.data, '\xEF', line.length)) // which may start a byte order mark
            CHECK(line.length && line.data[0] != '#' ? rights && rights->allows == ACCESS_READ
                                                     : !rights);
    }
}

void fuzz(struct text input)
{
    struct text content = {fuzz_string(input), input.length};
    struct keyring keyring;
    if (is_taken(TOKENS_READ, content, &keyring))
        check_lines(&keyring, content);
    keyring_free(&keyring);

    if (is_taken(TOKENS_SCOPED, content, &keyring)) {
        cJSON *list = cJSON_Parse(content.data), *entry;
        CHECK(cJSON_IsArray(list));
        cJSON_ArrayForEach (entry, list)
            check_entry(&keyring, entry);
        cJSON_Delete(list);
    }
    keyring_free(&keyring);
}
