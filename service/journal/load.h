// Reads the directory's files into the cache. It changes none of them.
#pragma once

#include "service/journal/directory.h"
#include "service/journal/journal.h"

struct loaded {
    struct file_id first;
    uint64_t last;           // the number of the last segment that counts; 0 in a new directory
    uint64_t last_version_1; // or 0
    uint64_t end;            // of the last segment's records; 0 if it has not even a header
    bool is_torn;            // something follows them, there or in later segments
    uint64_t older_bytes;    // of the files before it
    uint64_t outdated_bytes;
    uint64_t largest_segment, largest_record;
    int64_t lead_ms;    // of the journal's clock over the steady one
    bool has_dropped;   // entries did not fit, so the files hold more than the cache does
    bool has_announced; // an expiry that had no record
};

enum load_status load_directory(struct cache *cache, int directory,
                                const struct journal_options *options, struct loaded *loaded);
