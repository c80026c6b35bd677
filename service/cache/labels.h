// Labels as entries and events keep them. A frequent content type is only a number.
#pragma once

#include "service/cache/item.h"

#define LABELS_CODE_BITS 4

// What to keep beside the bytes. The codes live in memory only, so they may change.
unsigned labels_code(struct labels labels);
size_t labels_packed_size(struct labels labels, unsigned code);
// Returns the end of what it wrote.
char *labels_pack(char *out, struct labels labels, unsigned code);
// Returns the end of what it read. Each label has a NUL after it.
const char *labels_unpack(const char *bytes, unsigned code, struct labels *labels);
