// Where libmicrohttpd does not do what one would assume, and what is done about it. These hold for
// versions 0.9.75 and 1.0 unless they name one.
#pragma once

#include <microhttpd.h>

#include "api/server/exchange.h"

#if MHD_VERSION < 0x00097500
#error "Lapse needs libmicrohttpd 0.9.75 or later, as in Debian 12 and Ubuntu 22.04"
#endif

// Holds a request's head, a record for each of its headers and parameters, and the head of the
// reply. The library clears one and a half times this on each request, so it is no larger than the
// largest head needs.
#define CONNECTION_POOL_BYTES (32 * KIB)

// The strings of a request's first line, where they lie in the library's buffer.
struct request_line {
    const char *method, *path, *version;
    size_t target_length; // with the query, as it was when the line had just been read
};

// It gives each cookie a record, and a few KiB of them would fill the pool. Call this between a
// request's first line and its headers.
void quirks_hide_cookies(struct MHD_Connection *handle);
// Gives the head its headers, and notes what the library accepts and should not.
void quirks_read_headers(struct MHD_Connection *handle, struct request_line line,
                         struct exchange *exchange);

// It makes three allocations and five scans for each header, a tenth of the cost of a small GET.
// This adds `count` whole lines, of which the first is the Date, as one header. It scribbles on
// them meanwhile. False without memory, or if a value holds a line end.
bool quirks_add_headers(struct MHD_Response *response, struct buffer *lines, unsigned count);
// Appends those lines again.
void quirks_recall_headers(struct MHD_Response *response, struct buffer *lines);

// It misses an end of input that comes together with data. Call this after it has read.
void quirks_repeat_end_of_input(const struct connection *connection);
// It frees a connection that a stream's reader has ended only once that is the oldest, so one
// kept-alive client could pin any number. Call this before ending one.
void quirks_hasten_cleanup(struct MHD_Connection *handle);
// It does not say how much of a reply has gone, so the kernel is asked.
void quirks_measure_reply(struct exchange *exchange);
