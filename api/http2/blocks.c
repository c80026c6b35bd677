#include "api/http2/blocks.h"

#include <sanitizer/asan_interface.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define CLASS_STEP 64
#define SPARE_BYTES_MAX (256 * KIB)

struct block {
    size_t size; // a whole number of steps
    struct block *next_spare;
    alignas(max_align_t) char bytes[];
};

// NULL for a size that is too large to keep.
static struct block **spares_of(struct blocks *blocks, size_t size)
{
    return size < BLOCK_CLASSES * CLASS_STEP ? &blocks->spares[size / CLASS_STEP] : NULL;
}

static struct block *take_from_reserve(struct blocks *blocks, size_t size)
{
    if (size > sizeof blocks->reserve - blocks->reserve_used)
        return NULL;
    blocks->reserve_blocks++;
    blocks->reserve_used += size;
    return (struct block *)(blocks->reserve + blocks->reserve_used - size);
}

static void *take(size_t wanted, void *context)
{
    struct blocks *blocks = context;
    size_t size = roundup(wanted, CLASS_STEP);
    struct block **spares = spares_of(blocks, size), *block = spares ? *spares : NULL;
    if (block) {
        *spares = block->next_spare;
        blocks->spare_bytes -= size;
        ASAN_UNPOISON_MEMORY_REGION(block->bytes, size);
        return block->bytes;
    }
    block = malloc(sizeof *block + size);
    if (!block && spares)
        block = take_from_reserve(blocks, sizeof *block + size);
    if (!block)
        return NULL;
    block->size = size;
    return block->bytes;
}

static void give_back(void *bytes, void *context)
{
    struct blocks *blocks = context;
    if (!bytes)
        return;
    struct block *block = CONTAINER_OF(bytes, struct block, bytes);
    struct block **spares = spares_of(blocks, block->size);
    if ((uintptr_t)block - (uintptr_t)blocks->reserve < sizeof blocks->reserve) {
        if (--blocks->reserve_blocks == 0)
            blocks->reserve_used = 0;
    } else if (spares && blocks->spare_bytes < SPARE_BYTES_MAX) {
        block->next_spare = *spares;
        *spares = block;
        blocks->spare_bytes += block->size;
        ASAN_POISON_MEMORY_REGION(block->bytes, block->size);
    } else {
        free(block);
    }
}

static void *take_zeroed(size_t count, size_t size, void *context)
{
    void *bytes = __builtin_mul_overflow(count, size, &size) ? NULL : take(size, context);
    return bytes ? memset(bytes, 0, size) : NULL;
}

static void *resize(void *old, size_t size, void *context)
{
    void *bytes = take(size, context);
    if (bytes && old) {
        memcpy(bytes, old, MIN(size, CONTAINER_OF(old, struct block, bytes)->size));
        give_back(old, context);
    }
    return bytes;
}

nghttp2_mem blocks_allocator(struct blocks *blocks)
{
    return (nghttp2_mem){blocks, take, give_back, take_zeroed, resize};
}

void blocks_free_spares(struct blocks *blocks)
{
    for (size_t i = 0; i < BLOCK_CLASSES; i++) {
        for (struct block *block; (block = blocks->spares[i]); free(block))
            blocks->spares[i] = block->next_spare;
    }
    blocks->spare_bytes = 0;
}
