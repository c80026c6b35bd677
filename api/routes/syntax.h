// How keys, labels and positions are written, wherever in a request they come.
#pragma once

#include <stdint.h>

#include "service/base/buffer.h"

// A place in something that lasts for one run of the service: a listing's cursor, an event's id.
struct position {
    uint64_t epoch, number;
};

// Epoch, a dash and number, in hex.
#define POSITION_TEXT_LENGTH 33

// These return NULL, or a phrase that completes "... is".
// Decodes once into `out`, which has room for ENTRY_KEY_MAX bytes.
const char *percent_decode(struct text encoded, char *out, struct text *decoded);
const char *key_check(struct text key);
const char *label_check(struct text label);

bool position_parse(struct text text, struct position *position);
void position_write(struct buffer *out, struct position position);
