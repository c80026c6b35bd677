// A target defines fuzz(), and states with CHECK what must hold for any input.
#pragma once

#include "api/server/request.h"
#include "service/base/check.h"

// `input` fills its block exactly, so that a read past its end is caught.
void fuzz(struct text input);

// These last until fuzz() returns.
void *fuzz_keep(void *block);
// The same bytes with a NUL after them.
char *fuzz_string(struct text bytes);
struct text fuzz_format(const char *format, ...) PRINTF_LIKE(1);

// A request with no connection behind it. A reply only sets its status, once the harness has
// checked that the body is JSON and that the headers are safe to send.
struct fake_request {
    struct request request;
    const char *allowed_origin;
};
