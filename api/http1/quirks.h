// Where libmicrohttpd does not do what one would assume, and what is done about it. These hold for
// versions 0.9.75 and 1.0 unless they name one.
#pragma once

#include <microhttpd.h>

#include "api/server/exchange.h"

// Gives the head its headers, and notes any framing that the library accepts and should not.
void quirks_read_headers(struct MHD_Connection *handle, struct exchange *exchange);
// It misses an end of input that comes together with data. Call this after it has read.
void quirks_repeat_end_of_input(const struct connection *connection);
// It frees a connection that a stream's reader has ended only once that is the oldest, so one
// kept-alive client could pin any number. Call this before ending one.
void quirks_hasten_cleanup(struct MHD_Connection *handle);
// It does not say how much of a reply has gone, so the kernel is asked.
void quirks_measure_reply(struct exchange *exchange);
