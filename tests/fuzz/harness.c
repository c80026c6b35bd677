#include "tests/fuzz/harness.h"

#include <cJSON.h>
#include <stdarg.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void *kept[64];
static size_t kept_count;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz((struct text){(const char *)data, size});
    while (kept_count)
        free(kept[--kept_count]);
    return 0;
}

void *fuzz_keep(void *block)
{
    CHECK(block && kept_count < COUNT_OF(kept));
    return kept[kept_count++] = block;
}

char *fuzz_string(struct text bytes)
{
    char *string = fuzz_keep(calloc(1, bytes.length + 1));
    return bytes.length ? memcpy(string, bytes.data, bytes.length) : string;
}

struct text fuzz_format(const char *format, ...)
{
    char *string;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&string, format, arguments);
    va_end(arguments);
    CHECK(length >= 0);
    return (struct text){fuzz_keep(string), (size_t)length};
}

// The rest stands in for api/server/reply.c, as far as the parsers call it.

void reply_header(struct request *request, const char *name, const char *value)
{
    CHECK(*value && !strpbrk(value, "\r\n"));
    if (strcmp(name, "Access-Control-Allow-Origin") == 0)
        ((struct fake_request *)request)->allowed_origin = value;
}

void reply(struct request *request, unsigned status, struct text body)
{
    CHECK(!request->status && text_is_utf8(body));
    request->status = status;
}

void reply_output(struct request *request, unsigned status, const char *content_type)
{
    cJSON *json = cJSON_ParseWithLength(request->output.data, request->output.length);
    CHECK(json && strstr(content_type, "json"));
    cJSON_Delete(json);
    reply(request, status, buffer_text(&request->output));
    buffer_free(&request->output);
}
