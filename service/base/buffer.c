#include "service/base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define FIRST_CAPACITY 256

bool buffer_resize(struct buffer *buffer, size_t capacity)
{
    char *data = realloc(buffer->data, MAX(capacity, 1));
    if (!data) {
        buffer->failure = BUFFER_NO_MEMORY;
        return false;
    }
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

bool buffer_grow(struct buffer *buffer, size_t extra)
{
    size_t limit = buffer->limit ? buffer->limit : SSIZE_MAX;
    if (!buffer->failure && extra > limit - buffer->length)
        buffer->failure = BUFFER_OVER_LIMIT;
    if (buffer->failure)
        return false;
    size_t wanted = MAX(buffer->length + extra, MAX(2 * buffer->capacity, FIRST_CAPACITY));
    return buffer_resize(buffer, MIN(wanted, limit));
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    char *string;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&string, format, arguments);
    va_end(arguments);
    if (length < 0) {
        buffer->failure = BUFFER_NO_MEMORY;
        return;
    }
    buffer_append(buffer, (struct text){string, (size_t)length});
    free(string);
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){.limit = buffer->limit};
}
