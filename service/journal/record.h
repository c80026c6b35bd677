// The bytes of the journal's files: a header, then records. docs/persistence.md draws both.
#pragma once

#include <sys/uio.h>

#include "service/cache/cache.h"

#define FORMAT_VERSION 1
#define FILE_HEADER_SIZE 40
// Records start and end on multiples of this, which is also the size of a frame and a checksum.
#define RECORD_WORD sizeof(uint64_t)
#define RECORD_SIZE_MIN (3 * RECORD_WORD)
#define RECORD_NUMBERS_MAX 4
#define RECORD_PARTS 3

struct file_header {
    uint32_t version;
    uint64_t generation;
    uint64_t synced; // this many bytes of the file are known to have reached the disk
};

void file_header_encode(char out[FILE_HEADER_SIZE], uint64_t generation, uint64_t synced);
// False unless it is whole and of this version. `version` is set if the file is a journal at all.
bool file_header_decode(const char bytes[FILE_HEADER_SIZE], struct file_header *header);

// These numbers are on disk.
enum record_kind {
    RECORD_STORE = 1,
    RECORD_TOUCH = 2,
    RECORD_REMOVE = 3,
    RECORD_END = 4, // closes a snapshot, or a log that has a successor
};

struct record {
    enum record_kind kind;
    struct text key, value;
    struct labels labels;
    uint64_t stamp;
    struct cache_expiry expiry; // with its deadlines in Unix milliseconds
};

// It borrows from the entry.
struct record record_of(const struct cache_record *change);
size_t record_size(const struct record *record);

// A record ready to be written. The value is not copied.
struct encoded {
    size_t size;
    struct iovec parts[RECORD_PARTS]; // head, value, foot
    char head[(2 + RECORD_NUMBERS_MAX) * RECORD_WORD + ENTRY_KEY_MAX + 2 * (size_t)ENTRY_LABEL_MAX];
    char foot[2 * RECORD_WORD];
};

void record_encode(const struct record *record, struct encoded *encoded);

// A record's first word, its frame, gives its size twice, so that damage there can be told.
void record_read_frame(const char *bytes, size_t sizes[2]);
// Checks all but the frame. The record borrows from `bytes`.
bool record_decode(struct text bytes, struct record *record);
