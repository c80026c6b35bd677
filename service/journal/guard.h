// A disk that fails under a mapped file raises SIGBUS. This turns that into an ordinary error.
#pragma once

#include <stdbool.h>

// Call once, before guard_run. Also stops a limit on file sizes from killing the process.
void guard_install(void);
// False, with errno set, when `access` was cut short. So it must not lock or allocate.
bool guard_run(void (*access)(void *context), void *context);
