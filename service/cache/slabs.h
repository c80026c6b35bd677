// The pages that entries live in.
//
// A slab is an extent cut into at most 512 blocks of one size class, and an entry's number is its
// slab's and its block's. Classes are 8 bytes apart up to 1 KiB, and 3% apart above. A slab takes
// pages only as far as its blocks reach.
//
// A free block in those pages is a hole. Holes are not charged to the limit, so they never cause an
// eviction. Instead pack.c moves entries into them, which frees whole pages elsewhere.
//
// Each class has a lock, which may be taken under a shard's.
#pragma once

#include <pthread.h>
#include <stdalign.h>

#include "service/base/list.h"
#include "service/base/macros.h"
#include "service/cache/entry.h"

#define SLAB_BLOCK_BITS 9
#define SLAB_CLASSES 321
#define SLAB_GRADES 8

struct size_class {
    alignas(CACHE_LINE) pthread_mutex_t lock;
    uint32_t block_size, blocks_per_slab;
    uint32_t block_cost; // with its share of the slab's header and last page
    size_t holes;
    _Atomic size_t published_hole_bytes;
    struct link with_holes[SLAB_GRADES]; // by how full they are, the emptiest first
    struct link able_to_grow;            // with no hole
};

// Where a slab's blocks are. Apart from the slabs, so that look-ups share few cache lines.
struct slab_place {
    char *blocks;
    uint32_t block_size;
    union {
        uint32_t size_class;
        uint32_t next_free; // of a number that is not in use
    };
};

struct slabs {
    struct slab_place *places;
    // Called, with no lock of the slabs held, when hole_bytes has passed `alarm_at`.
    void (*alarm)(void *context);
    void *context;

    alignas(CACHE_LINE) _Atomic size_t hole_bytes; // to within a page for each class
    _Atomic size_t alarm_at;
    _Atomic unsigned class_to_pack;

    pthread_mutex_t numbering; // covers the next three
    struct extent directory;   // of places
    uint32_t number_count, first_free;

    struct size_class classes[SLAB_CLASSES];
};

// False without memory.
bool slabs_init(struct slabs *slabs);
// All blocks have been freed.
void slabs_destroy(struct slabs *slabs);

unsigned slabs_class_for(size_t block_size);
// Only its `holders` is set: to one reference and no owner. 0 without memory.
entry_id slabs_take(struct slabs *slabs, unsigned size_class);
void slabs_free(struct slabs *slabs, entry_id id);

// One step of packing. It takes references to at most `most` entries that should move, or returns
// pages and adds their size to `*returned`. False when nothing can be gained for now.
bool slabs_choose_moves(struct slabs *slabs, entry_id *ids, size_t most, size_t *count,
                        size_t *returned);
// As slabs_take, but a hole that the entry had better be in. 0 if there is none.
entry_id slabs_take_better(struct slabs *slabs, entry_id id);

static inline unsigned slabs_class_of(const struct slabs *slabs, entry_id id)
{
    return slabs->places[id >> SLAB_BLOCK_BITS].size_class;
}

static inline struct entry *entry_at(const struct slabs *slabs, entry_id id)
{
    const struct slab_place *place = &slabs->places[id >> SLAB_BLOCK_BITS];
    size_t index = id & ((1U << SLAB_BLOCK_BITS) - 1);
    return (struct entry *)(place->blocks + index * place->block_size);
}
