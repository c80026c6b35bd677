// The client behind --health-check, so that an image needs no curl.
#pragma once

#include "service/config/config.h"

// Whether the service that `config` describes answers /healthz. Logs why not.
bool probe_health(const struct config *config);
