#include "tests/support/support.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

// cJSON writes to globals when it parses, and when it prints a number.
static pthread_mutex_t cjson_lock = PTHREAD_MUTEX_INITIALIZER;

static void release(void *json)
{
    cJSON_Delete(json);
}

const cJSON *json_parse(const char *source)
{
    pthread_mutex_lock(&cjson_lock);
    cJSON *json = cJSON_ParseWithOpts(source, NULL, true);
    pthread_mutex_unlock(&cjson_lock);
    return scratch_keep(json, release);
}

const char *json_print(const cJSON *json)
{
    pthread_mutex_lock(&cjson_lock);
    char *printed = cJSON_PrintUnformatted(json);
    pthread_mutex_unlock(&cjson_lock);
    return printed ? scratch_keep(printed, free) : "(nothing)";
}

const cJSON *json_at(const cJSON *json, const char *path)
{
    char *rest = *path ? text("%s", path) : NULL;
    while (json && rest) {
        const char *step = strsep(&rest, ".");
        json = cJSON_IsArray(json) ? cJSON_GetArrayItem(json, (int)strtol(step, NULL, 10))
                                   : cJSON_GetObjectItemCaseSensitive(json, step);
    }
    return json;
}

double json_number(const cJSON *json, const char *path)
{
    const cJSON *item = json_at(json, path);
    CHECK(cJSON_IsNumber(item), "no number at \"%s\" in %.600s", path, json_print(json));
    return item->valuedouble;
}

const char *json_string(const cJSON *json, const char *path)
{
    const cJSON *item = json_at(json, path);
    CHECK(cJSON_IsString(item), "no string at \"%s\" in %.600s", path, json_print(json));
    return item->valuestring;
}

long long stats_number(const struct server *server, const char *path)
{
    return (long long)json_number(reply_json(assert_status(GET(server, "/stats"), 200)), path);
}
