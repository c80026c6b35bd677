// What Lapse needs to know of, and ask of, the C library's allocator.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// Call once, before any other thread starts.
void memory_configure(size_t max_memory);
// What a block from malloc really takes, rounding and bookkeeping included.
size_t memory_block_bytes(const void *block);
// The process's RSS; 0 where it cannot be read.
size_t memory_resident_bytes(void);
// False under a sanitizer, whose own memory dwarfs the cache's.
bool memory_resident_is_ours(void);
// Freed blocks that are very small pile up, until one unlucky malloc merges them all. This merges
// those that the calling thread allocated, so that it can be done a little at a time.
void memory_merge_small_blocks(void);
// Gives free pages back to the kernel. Threads that allocate wait for it: about 100 ms a GiB.
void memory_return_free_pages(void);
