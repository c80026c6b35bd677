// Fills in a request from the pieces of its head, and checks them. It keeps copies, so that a
// request can outlive its connection.
#pragma once

#include "api/server/request.h"

#define HEAD_BYTES_MAX (16 * KIB)

// It starts as zeroes, but for `room`.
struct head {
    size_t bytes; // of the whole head so far, not just of what is kept
    size_t room_used;
    struct buffer overflow;
    struct buffer joined_lists[2]; // If-Match and If-None-Match, when sent on several lines
    struct text authority;

    // What is wrong with it. A transport may set the first three.
    const char *bad_framing; // why the request's end is in doubt
    bool is_too_large;
    bool has_forbidden_byte;
    bool lacks_memory;
    const char *repeated; // the name of a header that came with two values

    char room[384]; // for the copies, unless they are unusually long
};

void head_set_method(struct head *head, struct request *request, struct text method);
void head_set_target(struct head *head, struct request *request, struct text target);
// A host that is named apart from the headers, and overrides Host.
void head_set_authority(struct head *head, struct text authority);
void head_add_header(struct head *head, struct request *request, struct text name,
                     struct text value);
// After the last piece. Sets `body_length` if the head announces one.
void head_finish(struct head *head, struct request *request);
// What it holds outside its own struct.
size_t head_extra_bytes(const struct head *head);
void head_free(struct head *head);
