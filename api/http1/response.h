// From an exchange's reply to libmicrohttpd's.
#pragma once

#include "api/http1/client.h"

// Sets the client's `response`. Without memory it leaves that NULL, and sends what it can.
void response_create(struct exchange *exchange);
// Sends the response that the daemon has given up on before its first byte.
void response_rescue(struct client *client);
