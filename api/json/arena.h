// Where cJSON gets its memory. Everything it allocates on a thread between json_arena_open and
// json_arena_close comes from one capped arena, which any thread may free later.
#pragma once

#include <stddef.h>

struct json_arena {
    struct json_chunk *chunks;
    char *next;
    size_t left_in_chunk, nodes_left;
    enum {
        JSON_ARENA_OK,
        JSON_ARENA_FULL,
        JSON_ARENA_NO_MEMORY,
    } failure; // sticks, so that one check covers a whole tree
};

// Strings take no more than their text did, so it is nodes that need a cap. A string that is just
// the size of a node counts as one.
void json_arena_open(struct json_arena *arena, size_t most_nodes);
void json_arena_close(void);
// One that is all zeroes is fine.
void json_arena_free(struct json_arena *arena);
// Memory that is freed with the rest. It need not be open.
void *json_arena_take(struct json_arena *arena, size_t size);
