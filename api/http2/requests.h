// From the frames that nghttp2 reads to exchanges.
#pragma once

#include "api/http2/session.h"

void requests_set_callbacks(nghttp2_session_callbacks *callbacks);
// Gives a stream's exchange whatever has come for it, unless it is parked.
void requests_advance(struct stream *stream);
