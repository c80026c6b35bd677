// Bytes that grow at the end. A failure sticks, so a writer checks once, when it has finished.
#pragma once

#include "service/base/macros.h"
#include "service/base/text.h"

struct buffer {
    char *data; // from malloc, and the holder's to free
    size_t length, capacity;
    size_t limit; // the most it may hold; 0 for no limit
    enum {
        BUFFER_OK,
        BUFFER_OVER_LIMIT,
        BUFFER_NO_MEMORY,
    } failure;
};

// Makes the capacity exactly `capacity`, which is no less than the length.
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

static inline struct text buffer_text(const struct buffer *buffer)
{
    return (struct text){buffer->data, buffer->length};
}
