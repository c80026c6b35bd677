// HTTP/1.0 and 1.1, through libmicrohttpd.
#pragma once

#include "api/server/transport.h"

extern const struct transport http1_transport;
