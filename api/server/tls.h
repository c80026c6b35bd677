#pragma once

#include "service/config/config.h"

// Whether the certificate and the key are usable together; else says why in `config->error`.
// libmicrohttpd would only fail to start.
bool tls_check(struct config *config);
