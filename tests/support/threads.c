#include "tests/support/support.h"

#include <pthread.h>

struct racer {
    pthread_t thread;
    pthread_barrier_t *start;
    void (*work)(int, void *);
    void *shared;
    int index;
};

static void *run_racer(void *argument)
{
    struct racer *racer = argument;
    pthread_barrier_wait(racer->start);
    racer->work(racer->index, racer->shared);
    http_disconnect();
    scratch_clear();
    return NULL;
}

void threads_race(int count, void (*work)(int index, void *shared), void *shared)
{
    struct racer *racers = scratch_alloc((size_t)count * sizeof *racers);
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, (unsigned)count);
    for (int i = 0; i < count; i++) {
        racers[i] = (struct racer){.start = &start, .work = work, .shared = shared, .index = i};
        assert_int_equal(pthread_create(&racers[i].thread, NULL, run_racer, &racers[i]), 0);
    }
    for (int i = 0; i < count; i++)
        pthread_join(racers[i].thread, NULL);
    pthread_barrier_destroy(&start);
}
