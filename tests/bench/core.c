// The cache with no HTTP around it. `core THREADS KEYS MILLISECONDS WRITE_PERCENT` stores that many
// 100 B values, reads and writes them in Zipf order, and prints the operations a second.

#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "service/base/clock.h"
#include "service/base/macros.h"
#include "service/cache/cache.h"
#include "tests/bench/keys.h"

#define PATTERN "key:############"
#define KEY_LENGTH (sizeof(PATTERN) - 1)
// Keys are spelled beforehand, or that work, which scales perfectly, would flatter the result.
#define SCRIPT_LENGTH (1 << 20)

struct worker {
    pthread_t thread;
    char (*script)[KEY_LENGTH];
    uint64_t operations;
};

static struct cache *cache;
static uint64_t write_percent;
static _Atomic bool stopped;

static void store(struct text key)
{
    static const char value[100];
    struct change change = {
        .action = CACHE_STORE,
        .item = {key, {value, sizeof(value)}, .settings.ttl_ms = 3600000},
    };
    struct cache_outcome outcome;
    if (!cache_succeeded(cache_apply(cache, &change, NULL, &outcome)))
        errx(1, "a write failed");
}

static void fetch(struct text key)
{
    struct item item;
    if (!cache_read(cache, &key, 1, true, &item) || !item.stamp)
        errx(1, "a read missed");
    cache_release(cache, item.reference);
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    uint64_t done = 0;
    for (; !stopped; done++) {
        struct text key = {worker->script[done % SCRIPT_LENGTH], KEY_LENGTH};
        if (done % 100 < write_percent)
            store(key);
        else
            fetch(key);
    }
    worker->operations = done;
    return NULL;
}

int main(int argc, char **argv)
{
    static struct worker workers[64];
    size_t threads = argc == 5 ? strtoul(argv[1], NULL, 10) : 0;
    if (threads == 0 || threads > COUNT_OF(workers))
        errx(2, "usage: core THREADS KEYS MILLISECONDS WRITE_PERCENT");
    struct keys keys = {.count = strtoull(argv[2], NULL, 10), .order = KEYS_ZIPF};
    write_percent = strtoul(argv[4], NULL, 10);
    keys_prepare(&keys);

    cache = cache_create(&(struct cache_options){.max_memory = GIB, .threads = threads});
    if (!cache)
        errx(1, "out of memory");
    for (uint64_t number = 0; number < keys.count; number++) {
        char key[KEY_LENGTH];
        keys_spell(key, PATTERN, number);
        store((struct text){key, KEY_LENGTH});
    }
    for (size_t i = 0; i < threads; i++) {
        workers[i].script = calloc(SCRIPT_LENGTH, KEY_LENGTH);
        if (!workers[i].script)
            errx(1, "out of memory");
        for (size_t step = 0; step < SCRIPT_LENGTH; step++)
            keys_spell(workers[i].script[step], PATTERN, keys_draw(&keys));
    }

    uint64_t start_us = clock_now_us(), operations = 0;
    for (size_t i = 0; i < threads; i++)
        if (pthread_create(&workers[i].thread, NULL, work, &workers[i]) != 0)
            errx(1, "cannot start a thread");
    usleep(strtoul(argv[3], NULL, 10) * 1000);
    stopped = true;
    for (size_t i = 0; i < threads; i++) {
        pthread_join(workers[i].thread, NULL);
        operations += workers[i].operations;
    }
    printf("%.0f\n", (double)operations * 1e6 / (double)(clock_now_us() - start_us));
    cache_destroy(cache);
    return 0;
}
