// Appends JSON to a buffer. Replies that list entries use this, as cJSON's printer would cost more
// than the look-ups. The caller writes the punctuation.
#pragma once

#include <stdint.h>

#include "service/base/buffer.h"

struct entry;

// `text` is UTF-8.
void json_string(struct buffer *out, struct text text);
void json_unsigned(struct buffer *out, uint64_t number);
// These write members, each with a comma in front.
// "value" as text, or as base64 beside "encoding"; then the labels that the entry has.
void json_value_members(struct buffer *out, const struct entry *entry);
// "ttl" in seconds, unless it is 0.
void json_ttl_member(struct buffer *out, uint64_t ttl_ms);
