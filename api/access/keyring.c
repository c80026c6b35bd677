// Tokens are sorted by a hash whose seed is secret. So a search among them takes a few steps
// however many there are, and only its last step, which takes constant time, looks at a token.
#include "api/access/keyring.h"

#include <nettle/memops.h>
#include <stdlib.h>
#include <xxhash.h>

#include "service/base/random.h"
#include "service/cache/item.h"

const struct text access_names[ACCESS_LEVELS] = {
    [ACCESS_METRICS] = TEXT_INIT("metrics"),
    [ACCESS_READ] = TEXT_INIT("read"),
    [ACCESS_WRITE] = TEXT_INIT("write"),
    [ACCESS_ADMIN] = TEXT_INIT("admin"),
};

struct token {
    uint64_t hash;
    struct text secret;
    struct rights rights;
    const char *origin;
};

struct home {
    struct text queue, prefix;
    const char *origin;
};

// False if it names no dead letters.
static bool drop_dead_suffix(struct text *queue)
{
    struct text suffix = TEXT(QUEUE_DEAD_SUFFIX);
    bool has_it = queue->length > suffix.length &&
                  text_equals(text_skip(*queue, queue->length - suffix.length), suffix);
    queue->length -= has_it ? suffix.length : 0;
    return has_it;
}

static struct text living_queue(struct text queue)
{
    while (drop_dead_suffix(&queue))
        continue;
    return queue;
}

bool rights_cover_queue(const struct rights *rights, struct text queue)
{
    do {
        for (size_t i = 0; i < rights->queue_count; i++)
            if (text_equals(rights->queues[i], queue))
                return true;
    } while (drop_dead_suffix(&queue));
    return !rights->lists_queues;
}

static uint64_t hash_of(const struct keyring *keyring, struct text token)
{
    return XXH3_64bits_withSeed(token.data, token.length, keyring->seed);
}

void keyring_add(struct keyring *keyring, struct text token, const struct rights *rights,
                 const char *origin)
{
    if (!keyring->tokens.length)
        random_fill(&keyring->seed, sizeof keyring->seed);
    struct token added = {hash_of(keyring, token), token, *rights, origin};
    buffer_append(&keyring->tokens, (struct text){(const char *)&added, sizeof added});
    for (size_t i = 0; rights->prefix.length && i < rights->queue_count; i++) {
        struct home home = {living_queue(rights->queues[i]), rights->prefix, origin};
        buffer_append(&keyring->homes, (struct text){(const char *)&home, sizeof home});
    }
}

static int compare_tokens(const void *first, const void *second)
{
    const struct token *a = first, *b = second;
    return (a->hash > b->hash) - (a->hash < b->hash);
}

static int compare_homes(const void *first, const void *second)
{
    return text_compare(((const struct home *)first)->queue, ((const struct home *)second)->queue);
}

// The same line in two token files does no harm.
static bool agree(const struct rights *a, const struct rights *b)
{
    return a->allows == b->allows && !a->lists_queues && !b->lists_queues;
}

static bool sort_tokens(struct keyring *keyring, char *error)
{
    struct token *tokens = (struct token *)keyring->tokens.data;
    size_t count = keyring->tokens.length / sizeof *tokens;
    if (count)
        qsort(tokens, count, sizeof *tokens, compare_tokens);
    for (size_t i = 1; i < count; i++) {
        if (tokens[i].hash == tokens[i - 1].hash &&
            !agree(&tokens[i].rights, &tokens[i - 1].rights)) {
            snprintf(error, CONFIG_ERROR_MAX, "%s: the token must differ from that of %s",
                     tokens[i].origin, tokens[i - 1].origin);
            return false;
        }
    }
    return true;
}

static bool sort_homes(struct keyring *keyring, char *error)
{
    struct home *homes = (struct home *)keyring->homes.data;
    size_t count = keyring->homes.length / sizeof *homes;
    if (count)
        qsort(homes, count, sizeof *homes, compare_homes);
    for (size_t i = 1; i < count; i++) {
        if (text_equals(homes[i].queue, homes[i - 1].queue) &&
            !text_equals(homes[i].prefix, homes[i - 1].prefix)) {
            snprintf(error, CONFIG_ERROR_MAX,
                     "%s: the queue \"%.*s\" is also listed for the prefix \"%.*s\", and each "
                     "would get the other's jobs: give each prefix queues of its own",
                     homes[i].origin, TEXT_SHOWN(homes[i].queue), TEXT_SHOWN(homes[i - 1].prefix));
            return false;
        }
    }
    return true;
}

bool keyring_seal(struct keyring *keyring, char error[CONFIG_ERROR_MAX])
{
    if (!keyring->arena.failure && !keyring->tokens.failure && !keyring->homes.failure)
        return sort_tokens(keyring, error) && sort_homes(keyring, error);
    snprintf(error, CONFIG_ERROR_MAX, "there is no memory for the tokens");
    return false;
}

void keyring_free(struct keyring *keyring)
{
    buffer_free(&keyring->tokens);
    buffer_free(&keyring->homes);
    json_arena_free(&keyring->arena);
}

static const void *search(const struct buffer *array, const void *wanted, size_t size,
                          int (*compare)(const void *, const void *))
{
    return array->length ? bsearch(wanted, array->data, array->length / size, size, compare) : NULL;
}

const struct rights *keyring_find(const struct keyring *keyring, struct text token)
{
    struct token wanted = {.hash = hash_of(keyring, token)};
    const struct token *found = search(&keyring->tokens, &wanted, sizeof wanted, compare_tokens);
    return found && found->secret.length == token.length &&
                   memeql_sec(found->secret.data, token.data, token.length)
               ? &found->rights
               : NULL;
}

struct text keyring_home_of_queue(const struct keyring *keyring, struct text queue)
{
    struct home wanted = {.queue = living_queue(queue)};
    const struct home *found = search(&keyring->homes, &wanted, sizeof wanted, compare_homes);
    return found ? found->prefix : TEXT("");
}
