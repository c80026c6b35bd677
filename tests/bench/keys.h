// Which key comes next, and how it is spelled.
#pragma once

#include <stdint.h>

enum keys_order {
    KEYS_SEQUENTIAL,
    KEYS_UNIFORM,
    KEYS_ZIPF, // with exponent 0.99
};

// The keys numbered from `first` up to `first + count`. A copy may draw on another thread.
struct keys {
    uint64_t first, count;
    enum keys_order order;
    uint64_t drawn;  // also the seed
    double *weights; // cumulative, for KEYS_ZIPF
};

// Call it once before the first draw. What it allocates lasts as long as the process.
void keys_prepare(struct keys *keys);
uint64_t keys_draw(struct keys *keys);

// Writes strlen(pattern) bytes: each `#` becomes a decimal digit of the number, and each `*` a
// hexadecimal digit of its hash.
void keys_spell(char *key, const char *pattern, uint64_t number);
