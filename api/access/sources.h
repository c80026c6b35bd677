// From token files, access files and variables to a keyring. No message shows a token.
#pragma once

#include "api/access/keyring.h"

struct token_source {
    enum token_kind kind;
    const char *path;    // NULL for a variable
    struct text content; // a file's has a NUL after it
};

// Fills a keyring that is all zeroes, and seals it. Whatever this returns, keyring_free follows.
bool sources_read(const struct token_source *sources, size_t count, struct keyring *keyring,
                  char error[CONFIG_ERROR_MAX]);
