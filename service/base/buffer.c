#include "service/base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define FIRST_CAPACITY 256
#define SMALL_MAX (8 * KIB)
#define LONG (256 * KIB)

static void release(struct buffer *buffer)
{
    struct extent extent = buffer_extent(buffer);
    if (extent.data)
        extent_put(&extent);
    else
        free(buffer->data);
}

static bool resize_small(struct buffer *buffer, size_t capacity)
{
    char *data = realloc(buffer->data, MAX(capacity, 1));
    if (data) {
        buffer->data = data;
        buffer->capacity = capacity;
    }
    return data != NULL;
}

// A long buffer that grows gets address space for all that it may come to hold, so that it is never
// copied again.
static bool move_to_extent(struct buffer *buffer, size_t capacity)
{
    size_t room = buffer->length < LONG ? capacity
                  : buffer->limit       ? buffer->limit + 1
                                        : 16 * capacity;
    struct extent extent;
    if (!extent_get(&extent, capacity, room))
        return false;
    text_copy(extent.data, buffer_text(buffer));
    release(buffer);
    buffer->data = extent.data;
    buffer->capacity = extent.size;
    buffer->extent_capacity = extent.capacity;
    return true;
}

bool buffer_resize(struct buffer *buffer, size_t capacity)
{
    struct extent extent = buffer_extent(buffer);
    if (extent.data && capacity <= extent.capacity) {
        extent_resize(&extent, MAX(capacity, 1));
        buffer->capacity = extent.size;
        return true;
    }
    if (capacity <= SMALL_MAX ? resize_small(buffer, capacity) : move_to_extent(buffer, capacity))
        return true;
    buffer->failure = BUFFER_NO_MEMORY;
    return false;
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
    release(buffer);
    *buffer = (struct buffer){.limit = buffer->limit};
}
