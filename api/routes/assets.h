// The files that are built into the program. embed.sh writes the table.
#pragma once

#include <stddef.h>

struct asset {
    const char *name; // without its directory; NULL ends the table
    size_t length;
    const unsigned char *bytes;
};

extern const struct asset assets[];
