#include "tests/support/support.h"

#include <string.h>

static _Noreturn void mismatch(const char *file, int line, const struct reply *reply,
                               const char *expected)
{
    check_failed(file, line, "%s %.200s: expected %.300s, got %d\n%s%.600s", reply->method,
                 reply->path, expected, reply->status, reply->head, reply->body);
}

static bool same(const char *one, const char *other)
{
    return one && other ? strcmp(one, other) == 0 : one == other;
}

const struct reply *check_status(const char *file, int line, const struct reply *reply, int status)
{
    if (reply->status != status)
        mismatch(file, line, reply, text("%d", status));
    return reply;
}

const struct reply *check_problem(const char *file, int line, const struct reply *reply, int status,
                                  const char *code)
{
    check_status(file, line, reply, status);
    check_header(file, line, reply, "Content-Type", "application/problem+json");
    const cJSON *problem = reply_json(reply);
    const char *title = cJSON_GetStringValue(json_at(problem, "title"));
    const char *detail = cJSON_GetStringValue(json_at(problem, "detail"));
    if (!same(cJSON_GetStringValue(json_at(problem, "code")), code) ||
        cJSON_GetNumberValue(json_at(problem, "status")) != status || !title || !*title ||
        !detail || !*detail || !reply_is_text(reply))
        mismatch(file, line, reply, text("the problem %s", code));
    return reply;
}

const struct reply *check_bytes(const char *file, int line, const struct reply *reply,
                                const void *bytes, size_t size)
{
    check_status(file, line, reply, 200);
    if (size == SIZE_MAX)
        size = strlen(bytes);
    if (reply->size != size || memcmp(reply->body, bytes, size) != 0)
        mismatch(file, line, reply, text("%zu bytes: %.*s", size, (int)size, (const char *)bytes));
    return reply;
}

const struct reply *check_header(const char *file, int line, const struct reply *reply,
                                 const char *name, const char *value)
{
    if (reply->status == 0 || !same(reply_header(reply, name), value))
        mismatch(file, line, reply, text("%s: %s", name, value ? value : "(absent)"));
    return reply;
}

void check_contains(const char *file, int line, const char *whole, const char *part)
{
    if (!whole || !strstr(whole, part))
        check_failed(file, line, "expected \"%s\" in: %s", part, whole ? whole : "(nothing)");
}

void check_json(const char *file, int line, const cJSON *json, const char *path,
                const char *expected)
{
    const cJSON *item = json_at(json, path);
    if (!json || !same(item ? json_print(item) : NULL, expected))
        check_failed(file, line, "expected %.300s at \"%s\" in %s", expected ? expected : "nothing",
                     path, json_print(json));
}
