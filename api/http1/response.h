// From an exchange's reply to libmicrohttpd's.
#pragma once

#include "api/http1/client.h"

// Sets the client's `response`, or leaves it NULL without memory.
void response_create(struct exchange *exchange);
