// Tells from a connection's first bytes which protocol its client wants, and leaves them unread.
#pragma once

#include <stdbool.h>

#include "service/base/text.h"

// A TLS record with its header.
#define GREETING_BYTES_MAX (16384 + 5)

enum greeting {
    GREETING_HTTP1, // or nonsense, which that transport will refuse
    GREETING_HTTP2,
    GREETING_UNFINISHED,
    GREETING_GONE,
};

enum greeting greeting_peek(int fd, bool is_tls);
// The same for bytes that are at hand.
enum greeting greeting_read(struct text bytes, bool is_tls);
