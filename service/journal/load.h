// Reads the directory's files into the cache. It changes none of them.
#pragma once

#include "service/journal/journal.h"

struct loaded {
    uint64_t first, last; // the generations in use; `last` is 0 in a new directory
    uint64_t older_bytes; // of the files before the last log
    uint64_t end;         // of the last log's records
    bool is_torn;         // something follows them, there or in later logs
    uint64_t newest_stamp;
    bool has_dropped; // entries did not fit, so the files hold more than the cache does
};

enum load_status load_directory(struct cache *cache, int directory,
                                const struct journal_options *options, struct loaded *loaded);
