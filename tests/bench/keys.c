#include "tests/bench/keys.h"

#include <err.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

static uint64_t scramble(uint64_t number)
{
    return XXH3_64bits(&number, sizeof(number));
}

void keys_prepare(struct keys *keys)
{
    if (keys->order != KEYS_ZIPF)
        return;
    keys->weights = calloc(keys->count, sizeof(*keys->weights));
    if (!keys->weights)
        err(1, "weights");
    double total = 0;
    for (uint64_t rank = 0; rank < keys->count; rank++) {
        total += pow((double)rank + 1, -0.99);
        keys->weights[rank] = total;
    }
}

static uint64_t zipf_rank(const struct keys *keys, uint64_t random)
{
    uint64_t low = 0, high = keys->count - 1;
    double point = ldexp((double)random, -64) * keys->weights[high];
    while (low < high) {
        uint64_t middle = (low + high) / 2;
        if (keys->weights[middle] < point)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

uint64_t keys_draw(struct keys *keys)
{
    uint64_t draw = keys->drawn++;
    if (keys->order != KEYS_SEQUENTIAL)
        draw = scramble(draw);
    return keys->first + (keys->order == KEYS_ZIPF ? zipf_rank(keys, draw) : draw % keys->count);
}

void keys_spell(char *key, const char *pattern, uint64_t number)
{
    uint64_t hash = number;
    unsigned hashed = 0;
    for (size_t i = strlen(pattern); i-- > 0;) {
        if (pattern[i] == '#') {
            key[i] = (char)('0' + number % 10);
            number /= 10;
        } else if (pattern[i] == '*') {
            if (hashed % 16 == 0)
                hash = scramble(hash);
            key[i] = "0123456789abcdef"[(hash >> (hashed++ % 16 * 4)) & 15];
        } else {
            key[i] = pattern[i];
        }
    }
}
