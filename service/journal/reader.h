// Reads the records of one file from memory, and tells an unfinished write from damage.
#pragma once

#include "service/journal/format.h"

enum read_status {
    READ_OK,
    READ_FINISHED, // nothing but zeros is left
    READ_TORN,     // what is left is what a crash or a power cut leaves
    READ_DAMAGED,
    READ_NEWER, // the file is of a later format
};

struct reader {
    struct text file;
    struct file_header header;
    bool checks_parts;
    size_t position; // of the next record
    size_t written;  // only zeros lie beyond
};

// Tells what a file that starts with these bytes is.
enum read_status reader_read_header(struct text start, struct file_header *header);
enum read_status reader_open(struct reader *reader, struct text file, bool checks_parts);
// Moves on only with READ_OK.
enum read_status reader_next(struct reader *reader, struct decoded *decoded);
