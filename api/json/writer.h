// Appends JSON to a buffer. Replies that list entries use this, as cJSON's printer would cost more
// than the look-ups. The caller writes the punctuation.
#pragma once

#include <stdint.h>

#include "service/base/buffer.h"

struct item;
struct settings;

// `text` is UTF-8.
void json_string(struct buffer *out, struct text text);
void json_unsigned(struct buffer *out, uint64_t number);
void json_seconds(struct buffer *out, uint64_t milliseconds);
// These write members, each with a comma in front.
// "value" as text, or as base64 beside "encoding"; then the labels that the item has. True for
// text.
bool json_value_members(struct buffer *out, const struct item *item);
// "ttl" in seconds, unless it is 0.
void json_ttl_member(struct buffer *out, uint64_t ttl_ms);
// "idle", "expires", "pin" and "queue", each where it applies.
void json_settings_members(struct buffer *out, const struct settings *settings);
