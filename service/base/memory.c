#include "service/base/memory.h"

#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#include "service/base/macros.h"
#include "service/base/units.h"

#define SMALL_BLOCK_MAX 64

// Kept open: it is read often, and when descriptors may have run out.
static int statm = -1;

void memory_configure(size_t max_memory)
{
    // A reply's headers are some twenty blocks of up to this size. Fast bins hand the same ones
    // back each time. Without them malloc goes round all the gaps in the heap, with a cache miss
    // for each.
    mallopt(M_MXFAST, SMALL_BLOCK_MAX);
    // A large value should reuse the pages of the one it replaces: fresh ones cost a fault each.
    int spare = (int)MIN(max_memory / 32, 32 * MIB);
    mallopt(M_MMAP_THRESHOLD, MAX(spare, (int)MIB));
    mallopt(M_TRIM_THRESHOLD, MAX(2 * spare, (int)MIB));
    statm = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
}

size_t memory_block_bytes(const void *block)
{
    return malloc_usable_size((void *)block) + sizeof(size_t);
}

size_t memory_resident_bytes(void)
{
    char line[128];
    ssize_t length = pread(statm, line, sizeof line, 0);
    struct text fields = {line, (size_t)MAX(length, 0)};
    text_split(&fields, ' ');
    uint64_t pages;
    return units_parse_unsigned(text_split(&fields, ' '), &pages) ? pages * (size_t)getpagesize()
                                                                  : 0;
}

bool memory_resident_is_ours(void)
{
    // glibc's allocator has no heap of its own when another has taken its place.
    return mallinfo2().arena > 0;
}

// glibc merges the fast bins of a thread's arena on a large request, and those of the main arena,
// where a replay put its entries, on a change of setting.
void memory_merge_small_blocks(void)
{
    void *volatile large = malloc(2 * KIB);
    free(large);
    mallopt(M_MXFAST, SMALL_BLOCK_MAX);
}

void memory_return_free_pages(void)
{
    malloc_trim(0);
}
