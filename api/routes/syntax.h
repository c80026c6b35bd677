// How escapes, receipts, positions and ranges are written, wherever in a request they come.
#pragma once

#include "service/store/names.h"
#include "service/store/store.h"

// Epoch, a dash and number, in hex.
#define POSITION_TEXT_LENGTH 33

// Decodes once into `out`, which has room for ITEM_KEY_MAX bytes. Returns NULL, or a phrase that
// completes "... is".
const char *percent_decode(struct text encoded, char *out, struct text *decoded);

bool position_parse(struct text text, struct position *position);
void position_write(struct buffer *out, struct position position);

// One that is malformed gets an attempt of 0, which no receipt has.
struct receipt receipt_parse(struct text text);
void receipt_write(struct buffer *out, const struct item *job);

struct byte_range {
    enum {
        RANGE_WHOLE, // the header is not one range of bytes, and so is ignored
        RANGE_PART,
        RANGE_BEYOND,
    } kind;
    size_t start, length;
};

struct byte_range range_parse(struct text header, size_t size);
