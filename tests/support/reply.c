#include "tests/support/support.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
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

static void add_headers(cJSON *headers, const struct reply *reply)
{
    for (const char *line = reply->head; (line = strchr(line, '\n')); line++) {
        char name[64];
        if (sscanf(line + 1, "%63[A-Za-z0-9-]", name) != 1 || line[1 + strlen(name)] != ':')
            continue;
        for (char *letter = name; *letter; letter++)
            *letter = (char)tolower((unsigned char)*letter);
        if (!cJSON_HasObjectItem(headers, name))
            cJSON_AddStringToObject(headers, name, reply_header(reply, name));
    }
}

void reply_record(const struct reply *reply)
{
    const char *path = getenv("LAPSE_EXCHANGES");
    if (!path)
        return;
    cJSON *exchange = cJSON_CreateObject();
    cJSON_AddStringToObject(exchange, "method", reply->method);
    cJSON_AddStringToObject(exchange, "path", reply->path);
    cJSON_AddRawToObject(exchange, "status", text("%d", reply->status));
    add_headers(cJSON_AddObjectToObject(exchange, "headers"), reply);
    if (reply_is_text(reply))
        cJSON_AddStringToObject(exchange, "body", reply->body);
    const char *line = text("%s\n", json_print(exchange));
    cJSON_Delete(exchange);

    // One write to a file in append mode, so that threads and programs do not mix their lines.
    int file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0 || write(file, line, strlen(line)) < 0) {
        perror(path);
        abort();
    }
    close(file);
}
