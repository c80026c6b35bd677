// Finds where a reply ends without keeping its body, and ends the process if it is a wrong one.
#pragma once

#include <stdint.h>

#include "service/base/text.h"

struct reply_rules {
    const char *starts; // what a reply may start with; `|` separates alternatives
    size_t exact_bytes; // the length of a reply that is not HTTP, or 0
    size_t least_body;  // an HTTP body shorter than this is a miss
    bool bodiless;      // as after HEAD
};

// All zeroes before the first byte.
struct reply {
    size_t received;
    size_t head_length, length; // 0 until the head is whole; a chunked reply has no length
    uint64_t last_bytes;
    char head[1024];
};

// For a reply that is whole.
void reply_judge(const struct reply *reply, const struct reply_rules *rules);
// True when these bytes complete the reply.
bool reply_take(struct reply *reply, const struct reply_rules *rules, struct text bytes);
