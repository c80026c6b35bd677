// Bytes that grow at the end. A failure sticks, so a writer checks once, when it has finished.
// A small buffer comes from malloc, and a larger one is an extent.
#pragma once

#include "service/base/extent.h"
#include "service/base/macros.h"
#include "service/base/text.h"

struct buffer {
    char *data;
    size_t length, capacity;
    size_t extent_capacity; // 0 unless it is an extent
    size_t limit;           // the most it may hold; 0 for no limit
    enum {
        BUFFER_OK,
        BUFFER_OVER_LIMIT,
        BUFFER_NO_MEMORY,
    } failure;
};

// To `capacity`, which is no less than the length. An extent rounds it up to whole pages.
bool buffer_resize(struct buffer *buffer, size_t capacity);
bool buffer_grow(struct buffer *buffer, size_t extra);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
void buffer_free(struct buffer *buffer);

// Where `extra` more bytes can be written, or NULL. The caller adds what it writes to `length`.
static inline char *buffer_room(struct buffer *buffer, size_t extra)
{
    bool fits = buffer->data && extra <= buffer->capacity - buffer->length;
    return fits || buffer_grow(buffer, extra) ? buffer->data + buffer->length : NULL;
}

static inline void buffer_append(struct buffer *buffer, struct text text)
{
    char *room = text.length ? buffer_room(buffer, text.length) : NULL;
    if (room) {
        memcpy(room, text.data, text.length);
        buffer->length += text.length;
    }
}

// No extent if it is small.
static inline struct extent buffer_extent(const struct buffer *buffer)
{
    return buffer->extent_capacity
               ? (struct extent){buffer->data, buffer->capacity, buffer->extent_capacity}
               : (struct extent){0};
}

static inline struct text buffer_text(const struct buffer *buffer)
{
    return (struct text){buffer->data, buffer->length};
}
