// Memory for one worker's nghttp2 sessions.
//
// The library takes and frees half a dozen small blocks for each request, and a turn has more of
// them in use than malloc keeps at hand. It also gives up on a connection when one is refused,
// which would lose the replies to writes that have been made, so a little is kept in reserve.
#pragma once

#include <nghttp2/nghttp2.h>
#include <stdalign.h>

#include "service/base/macros.h"

#define BLOCK_CLASSES 16

// It starts as zeroes, but for `reserve`.
struct blocks {
    struct block *spares[BLOCK_CLASSES];
    size_t spare_bytes;
    size_t reserve_used, reserve_blocks;
    alignas(max_align_t) char reserve[64 * KIB];
};

nghttp2_mem blocks_allocator(struct blocks *blocks);
void blocks_free_spares(struct blocks *blocks);
