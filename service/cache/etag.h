// An ETag is an entry's stamp, in hex.
#pragma once

#include <stdint.h>

#include "service/base/text.h"

#define ETAG_LENGTH 18

// The values of If-Match and If-None-Match. One that was not sent has no data.
struct conditions {
    struct text if_match, if_none_match;
};

// With its quotes and a NUL.
void etag_format(uint64_t stamp, char out[ETAG_LENGTH + 1]);
// Each item is *, a quoted tag, or one of ours that has lost its quotes.
bool etag_list_is_valid(struct text list);
// Whether the list names the stamp. 0 is an absent key.
bool etag_list_matches(struct text list, uint64_t stamp, bool accept_weak);

static inline bool passes_if_match(const struct conditions *conditions, uint64_t stamp)
{
    return !conditions->if_match.data || etag_list_matches(conditions->if_match, stamp, false);
}

static inline bool passes_if_none_match(const struct conditions *conditions, uint64_t stamp)
{
    return !conditions->if_none_match.data ||
           !etag_list_matches(conditions->if_none_match, stamp, true);
}
