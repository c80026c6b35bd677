#pragma once

#include <stddef.h>

// The process's RSS, for /stats. 0 where it cannot be read.
size_t resident_bytes(void);
