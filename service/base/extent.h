// Runs of whole pages, for all memory that is large or must go back to the kernel.
//
// malloc cannot say how much it holds, and keeps what a burst has left behind. Extents are counted
// exactly, and one that is put back is spare only briefly: reusing it saves a fault for each page.
// Address space costs nothing, so each extent lies in a slot of a power of two, and can grow in
// place. Any thread may call these.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// All zeroes is no extent.
struct extent {
    char *data;
    size_t size;     // what may be used, in whole pages
    size_t capacity; // what `size` may grow to
};

struct extent_usage {
    size_t used, spare;
};

size_t extent_round(size_t bytes);
// Its size and capacity may be more than asked, and its bytes are not cleared. False without
// memory.
bool extent_get(struct extent *extent, size_t size, size_t capacity);
// To any size within its capacity.
void extent_resize(struct extent *extent, size_t size);
// Leaves it as no extent, which it may be already.
void extent_put(struct extent *extent);

struct extent_usage extents_usage(void);
// Beyond `ceiling` bytes in all, each fresh page costs a spare one. `wake` is called, and must not
// block, when extents_release has new work. Call it while no other thread uses extents.
void extents_configure(size_t ceiling, void (*wake)(void *context), void *context);
// Gives a spare extent back to the kernel if one is due, which can take milliseconds. Returns the
// steady time in milliseconds at which to call it again, or CLOCK_NEVER.
uint64_t extents_release(void);
