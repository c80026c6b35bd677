// Finishes a large upload without libmicrohttpd, which would read it a few KiB at a time into its
// pool, to be copied from there. Once the head has been parsed, the rest is only a number of bytes,
// so they are read straight into the body. After the reply the connection goes back.
#pragma once

#include "api/server/exchange.h"

// Whether enough of the body is still to come to pay for the change.
bool bulk_is_worthwhile(const struct exchange *exchange);
// Takes the exchange and its connection, whose socket is now `fd`, from the connection's transport.
// `instance` is that transport's, for handing the connection back.
void bulk_adopt(struct exchange *exchange, int fd, void *instance);
