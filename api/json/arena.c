#include "api/json/arena.h"

#include <cJSON.h>
#include <pthread.h>
#include <stdlib.h>

#include "service/base/check.h"
#include "service/base/macros.h"

#define CHUNK_BYTES (32 * KIB)

struct json_chunk {
    struct json_chunk *next;
    double bytes[]; // nothing in a cJSON node needs stricter alignment
};

static _Thread_local struct json_arena *current;

static void *add_chunk(struct json_arena *arena, size_t size)
{
    struct json_chunk *chunk = malloc(sizeof *chunk + size);
    if (!chunk) {
        arena->failure = JSON_ARENA_NO_MEMORY;
        return NULL;
    }
    chunk->next = arena->chunks;
    arena->chunks = chunk;
    return chunk->bytes;
}

static void *allocate(size_t size)
{
    struct json_arena *arena = current;
    if (!arena)
        return malloc(size);
    if (size == sizeof(cJSON)) {
        if (arena->nodes_left == 0) {
            arena->failure = JSON_ARENA_FULL;
            return NULL;
        }
        arena->nodes_left--;
    }
    size = roundup(size, sizeof(double));
    if (size > arena->left_in_chunk) {
        // A long string gets a chunk of its own, so that little of a shared one goes unused.
        if (size > CHUNK_BYTES / 32)
            return add_chunk(arena, size);
        arena->next = add_chunk(arena, CHUNK_BYTES);
        arena->left_in_chunk = arena->next ? CHUNK_BYTES : 0;
        if (!arena->next)
            return NULL;
    }
    arena->left_in_chunk -= size;
    arena->next += size;
    return arena->next - size;
}

static void release(void *block)
{
    if (!current)
        free(block);
}

static void install_hooks(void)
{
    cJSON_InitHooks(&(cJSON_Hooks){allocate, release});
}

void json_arena_open(struct json_arena *arena, size_t most_nodes)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_hooks);
    CHECK(!current);
    *arena = (struct json_arena){.nodes_left = most_nodes};
    current = arena;
}

void json_arena_close(struct json_arena *arena)
{
    for (struct json_chunk *chunk = arena->chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        free(chunk);
    }
    current = NULL;
}
