// The bytes of the journal's files: a header, then records. docs/persistence.md draws both.
// It writes version 2, and reads version 1 too.
#pragma once

#include "service/cache/hooks.h"

#define FORMAT_VERSION 2
#define HEADER_SIZE 64
// Records start and end on multiples of this, which is also the size of a frame and a checksum.
#define RECORD_WORD sizeof(uint64_t)
#define RECORD_SIZE_MIN (3 * RECORD_WORD)
// Of any record but a part.
#define RECORD_SIZE_MAX (3 * KIB)

struct file_header {
    uint32_t version;
    size_t size; // of the header itself
    uint64_t number;
    uint64_t synced; // this many bytes of the file are known to have reached the disk
    // These are 0 in version 1.
    uint64_t first;           // no segment before this one is needed
    uint64_t previous_length; // of the segment before, or 0 if this one does not follow it
    int64_t date_offset_ms;   // what the journal's clock is ahead of the date
};

void header_encode(char out[HEADER_SIZE], const struct file_header *header);
// False unless it is whole and of a known version. `version` is set if it is a journal's at all.
bool header_decode(struct text file, struct file_header *header);

// What the record takes, with its value in one part if it needs any.
size_t record_size(const struct record *record);
// What a store of the item takes.
size_t record_size_of_item(const struct item *item);
// Whether parts must follow the record to hold its value.
bool record_needs_parts(const struct record *record);
// Writes at most RECORD_SIZE_MAX bytes, with no checksum yet, and returns how many. `lead_ms` takes
// deadlines from the steady clock to the journal's.
size_t record_encode(char *out, const struct record *record, int64_t lead_ms);
// Fills in the checksum, and returns the record's size.
size_t record_seal(char *bytes);

// What goes before and after a piece of a value.
struct part_frame {
    char head[2 * RECORD_WORD], foot[2 * RECORD_WORD];
    size_t foot_length;
};

void part_encode(struct part_frame *frame, struct text piece);

struct decoded {
    enum {
        DECODED_RECORD,
        DECODED_PART, // a piece of the value of the last record, as the item's value
        DECODED_END,  // version 1: closes a snapshot, or a log that has a successor
    } form;
    struct record record; // without its pointers
    struct item item;     // with its deadlines on the journal's clock
    size_t parts_length;  // of the value, if it follows in parts
    size_t position;      // in its file
};

// A record's first word, its frame, gives its size twice, so that damage there can be told.
void record_read_frame(const char *bytes, size_t sizes[2]);
// Checks all but the frame, and a part only if `checks_parts`. The item borrows from `bytes`.
bool record_decode(struct text bytes, uint32_t version, bool checks_parts, struct decoded *decoded);
