// Gives the space of outdated files back a little at a time. Freeing hundreds of megabytes at once
// holds up the whole machine where the disk discards what is freed, as a virtual one does.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct disposal {
    int directory;
    int fd; // a file that has lost its name and is being cut down, or -1
};

// Frees about `lump` bytes of the files before `generation`, and returns how many. 0 when it can do
// no more: whatever is left is for directory_keep.
uint64_t disposal_step(struct disposal *disposal, uint64_t generation, size_t lump);
// Frees the rest of the file in hand at once.
void disposal_close(struct disposal *disposal);
