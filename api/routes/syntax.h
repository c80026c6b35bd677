// How keys, labels, queues, receipts and positions are written, wherever in a request they come.
#pragma once

#include "service/store/store.h"

// Epoch, a dash and number, in hex.
#define POSITION_TEXT_LENGTH 33

// These return NULL, or a phrase that completes "... is".
// Decodes once into `out`, which has room for ITEM_KEY_MAX bytes.
const char *percent_decode(struct text encoded, char *out, struct text *decoded);
const char *key_check(struct text key);
const char *label_check(struct text label);
// The longest name's dead letters can be named too.
const char *queue_name_parse(struct text text, char name[QUEUE_NAME_ROOM]);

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
