// HTTP/2, through nghttp2.
#pragma once

#include "api/server/transport.h"

extern const struct transport http2_transport;
