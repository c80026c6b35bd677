#include "api/json/arena.h"

#include <cJSON.h>
#include <pthread.h>
#include <stdlib.h>

#include "service/base/buffer.h"
#include "service/base/check.h"
#include "service/base/macros.h"

#define CHUNK_BYTES (64 * KIB - sizeof(struct json_chunk))

// Lies at the start of its own buffer.
struct json_chunk {
    struct buffer buffer;
    struct json_chunk *next;
    double bytes[]; // nothing in a cJSON node needs stricter alignment
};

static _Thread_local struct json_arena *current;

static void *add_chunk(struct json_arena *arena, size_t size)
{
    struct buffer buffer = {0};
    if (!buffer_resize(&buffer, sizeof(struct json_chunk) + size)) {
        arena->failure = JSON_ARENA_NO_MEMORY;
        return NULL;
    }
    struct json_chunk *chunk = (struct json_chunk *)buffer.data;
    *chunk = (struct json_chunk){buffer, arena->chunks};
    arena->chunks = chunk;
    return chunk->bytes;
}

void *json_arena_take(struct json_arena *arena, size_t size)
{
    size = roundup(size, sizeof(double));
    if (size > arena->left_in_chunk) {
        // A long string gets a chunk of its own, so that little of a shared one goes unused.
        if (size > CHUNK_BYTES / 8)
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
    return json_arena_take(arena, size);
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

void json_arena_close(void)
{
    current = NULL;
}

void json_arena_free(struct json_arena *arena)
{
    while (arena->chunks) {
        struct buffer buffer = arena->chunks->buffer;
        arena->chunks = arena->chunks->next;
        buffer_free(&buffer);
    }
    arena->left_in_chunk = 0;
}
