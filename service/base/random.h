#pragma once

#include <stddef.h>
#include <unistd.h>

#include "service/base/check.h"

// At most 256 bytes, from the kernel.
static inline void random_fill(void *out, size_t size)
{
    CHECK(getentropy(out, size) == 0);
}
