// A small file that an option names, such as a certificate or a token.
#pragma once

#include "service/base/buffer.h"

struct config_file {
    const char *path;      // NULL for none
    struct buffer content; // with a NUL after it
};

// Replaces the content. Returns NULL, or a phrase that completes "... is", which lasts until this
// thread's next call.
const char *config_file_read(struct config_file *file);
