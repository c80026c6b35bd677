#include "service/base/crew.h"

#include <stdlib.h>

#include "service/base/macros.h"

struct crew {
    pthread_mutex_t lock;
    pthread_cond_t has_chore, has_finished;
    struct link chores;
    struct waitlist waiters;
    bool is_quitting;
    size_t unfinished, thread_count, most_threads;
    pthread_t threads[];
};

struct crew *crew_create(size_t most_threads)
{
    struct crew *crew = malloc(sizeof *crew + most_threads * sizeof(pthread_t));
    if (!crew)
        return NULL;
    *crew = (struct crew){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                          PTHREAD_COND_INITIALIZER, .most_threads = most_threads};
    list_init(&crew->chores);
    waitlist_init(&crew->waiters);
    return crew;
}

void crew_destroy(struct crew *crew)
{
    if (!crew)
        return;
    pthread_mutex_lock(&crew->lock);
    crew->is_quitting = true;
    pthread_cond_broadcast(&crew->has_chore);
    pthread_mutex_unlock(&crew->lock);
    while (crew->thread_count)
        pthread_join(crew->threads[--crew->thread_count], NULL);
    free(crew);
}

// The caller holds the lock, which this lets go of for a while.
static void run_first(struct crew *crew)
{
    struct chore *chore = CONTAINER_OF(crew->chores.next, struct chore, link);
    list_remove(&chore->link);
    pthread_mutex_unlock(&crew->lock);
    chore->run(chore->context);
    pthread_mutex_lock(&crew->lock);
    chore->is_done = true;
    crew->unfinished--;
    pthread_cond_broadcast(&crew->has_finished);
    waitlist_wake_all(&crew->waiters);
}

static void *work(void *argument)
{
    struct crew *crew = argument;
    pthread_setname_np(pthread_self(), "crew");
    pthread_mutex_lock(&crew->lock);
    while (!crew->is_quitting) {
        if (list_is_empty(&crew->chores))
            pthread_cond_wait(&crew->has_chore, &crew->lock);
        else
            run_first(crew);
    }
    pthread_mutex_unlock(&crew->lock);
    return NULL;
}

void crew_begin(struct crew *crew, struct chore *chore)
{
    chore->is_done = false;
    list_init(&chore->link);
    pthread_mutex_lock(&crew->lock);
    list_move_to_end(&crew->chores, &chore->link);
    if (++crew->unfinished > crew->thread_count && crew->thread_count < crew->most_threads)
        crew->thread_count +=
            pthread_create(&crew->threads[crew->thread_count], NULL, work, crew) == 0;
    if (crew->thread_count)
        pthread_cond_signal(&crew->has_chore);
    else
        run_first(crew);
    pthread_mutex_unlock(&crew->lock);
}

bool crew_has_done(struct crew *crew, struct chore *chore, struct waiter *waiter)
{
    pthread_mutex_lock(&crew->lock);
    bool is_done = chore->is_done;
    if (!is_done)
        waitlist_add(&crew->waiters, waiter);
    pthread_mutex_unlock(&crew->lock);
    return is_done;
}

void crew_finish(struct crew *crew, struct chore *chore)
{
    pthread_mutex_lock(&crew->lock);
    if (!list_is_empty(&chore->link)) {
        list_remove(&chore->link);
        chore->is_done = true;
        crew->unfinished--;
    }
    while (!chore->is_done)
        pthread_cond_wait(&crew->has_finished, &crew->lock);
    pthread_mutex_unlock(&crew->lock);
}
