// Reads the records of one file from memory, and tells an unfinished write from damage.
#pragma once

#include "service/journal/record.h"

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
    size_t position; // of the next record
    size_t written;  // only zeros lie beyond
};

enum read_status reader_open(struct reader *reader, struct text file);
// Moves on only with READ_OK.
enum read_status reader_next(struct reader *reader, struct record *record);
