// A file of the journal that is being read, a batch of records at a time. It is mapped, so the
// records are not copied.
#pragma once

#include "service/journal/directory.h"
#include "service/journal/reader.h"

struct source {
    struct file_id id;
    struct reader reader;
    enum read_status status; // READ_OK while more may follow
    bool has_ended;          // a record of version 1 has closed it
    size_t count;
    struct decoded records[CACHE_KEYS_AT_ONCE];
    size_t resident_from;
};

// These two set errno and return false when the disk fails. Whatever happens, source_close follows.
// It reads no further than `length`.
bool source_open(struct source *source, int directory, struct file_id id, uint64_t length,
                 bool checks_parts);
// Fills `records`, and has the cache fetch their keys.
bool source_read(struct source *source, struct cache *cache);
// The next read starts at one of the records.
void source_rewind(struct source *source, size_t index);
// One that is all zeroes, or closed, is fine.
void source_close(struct source *source);
