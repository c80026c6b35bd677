// From exchanges' replies to frames, and from frames to the wire.
#pragma once

#include "api/http2/session.h"

void replies_set_callbacks(nghttp2_session_callbacks *callbacks);
void replies_submit(struct exchange *exchange);
// Submits the refusal, if there is one, that has waited for the request to be whole.
void replies_release(struct stream *stream);
// Writes one batch of frames. True if the library may have more.
bool replies_write(struct session *session);
