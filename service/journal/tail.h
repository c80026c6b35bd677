// The log that is being written. Its space is allocated ahead, and small records go in through a
// shared mapping: they then outlive the process as a write() would, at a fraction of the cost.
// One thread at a time. A function here that fails sets errno.
#pragma once

#include "service/journal/record.h"

struct tail {
    int fd;
    uint64_t generation;
    uint64_t end;       // of the records
    uint64_t allocated; // the size of the file, which is zeros from `end` on
    char *window;       // the part that is mapped, or NULL
    uint64_t window_at;
};

enum append_status {
    APPEND_OK,
    APPEND_FAILED, // the file is as it was
    APPEND_TORN,   // part of the record may be there, so nothing can follow it
};

// An empty log, on the disk under its name.
bool tail_create(struct tail *tail, int directory, uint64_t generation);
// Carries on from `end`. If the log `is_torn`, what lies beyond is dropped for good.
bool tail_resume(struct tail *tail, int directory, uint64_t generation, uint64_t end, bool is_torn);
void tail_close(struct tail *tail);

static inline uint64_t tail_room(const struct tail *tail)
{
    return tail->allocated - tail->end;
}

// Makes tail_room at least `room`.
bool tail_allocate(struct tail *tail, uint64_t room);
// Gives back the room beyond `room`.
void tail_trim(struct tail *tail, uint64_t room);
// There is room for it.
enum append_status tail_append(struct tail *tail, const struct encoded *record);
// Puts the log on the disk as far as `end`, and notes that in its header. It uses nothing that
// tail_append changes, so it may run beside that, on a copy.
bool tail_sync(const struct tail *tail);
