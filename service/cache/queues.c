// The queues that exist. One is made when it is first named, and freed when it has no timer, job or
// claimer left.
#include <stdlib.h>

#include "service/cache/queue.h"
#include "service/cache/shard.h"

// Where the name is in `by_name`, or would go.
static size_t place_of(const struct queues *queues, const char *name)
{
    size_t low = 0, high = queues->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (strcmp(queues->by_name[middle]->name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct queue *queues_find(const struct hold *jobs, const char *name)
{
    const struct queues *queues = &jobs->cache->queues;
    size_t place = place_of(queues, name);
    bool is_there = place < queues->count && strcmp(queues->by_name[place]->name, name) == 0;
    return is_there ? queues->by_name[place] : NULL;
}

enum cache_status queues_open(struct hold *jobs, const char *name, size_t most,
                              struct queue **queue)
{
    struct queues *queues = &jobs->cache->queues;
    *queue = queues_find(jobs, name);
    if (*queue)
        return CACHE_OK;
    if (queues->count >= most)
        return CACHE_TOO_MANY_QUEUES;
    struct queue *created = *queue = malloc(sizeof *created);
    if (!created)
        return CACHE_NO_MEMORY;
    *created = (struct queue){.number = 1, .ready.slabs = &jobs->cache->slabs};
    text_copy(created->name, text_of(name));
    waitlist_init(&created->waiters);
    while (queues->by_number[created->number])
        created->number++;
    queues->by_number[created->number] = created;
    size_t place = place_of(queues, name);
    for (size_t i = queues->count++; i > place; i--)
        queues->by_name[i] = queues->by_name[i - 1];
    queues->by_name[place] = created;
    return CACHE_OK;
}

static size_t members_of(const struct queue *queue)
{
    return queue->scheduled + queue->ready.count + queue->claimed;
}

bool queues_reserve(struct hold *jobs, struct queue *queue)
{
    return array_reserve(&queue->ready.ids, members_of(queue) + 1) &&
           table_reserve(&jobs->shard->entries, jobs->cache->queues.members + 1);
}

void queues_tidy(struct hold *jobs, struct queue *queue)
{
    struct queues *queues = &jobs->cache->queues;
    table_trim(&jobs->shard->entries, queues->members);
    array_trim(&queue->ready.ids, members_of(queue));
    if (members_of(queue) || queue->claimers)
        return;
    queues->by_number[queue->number] = NULL;
    size_t place = place_of(queues, queue->name);
    for (queues->count--; place < queues->count; place++)
        queues->by_name[place] = queues->by_name[place + 1];
    array_free(&queue->ready.ids);
    free(queue);
}

static bool are_too_many(const struct queues *queues)
{
    size_t in_use = 0;
    for (size_t i = 0; queues->count > QUEUES_MAX && i < queues->count; i++)
        in_use += members_of(queues->by_name[i]) > 0;
    return in_use >= QUEUES_MAX;
}

enum cache_status queues_schedule(const struct hold *hold, const char *name, uint16_t *number)
{
    struct hold jobs;
    hold_begin(&jobs, hold->cache, JOBS_SHARD, hold->now_us);
    struct queue *queue;
    enum cache_status status = queues_open(&jobs, name, QUEUE_NUMBERS - 1, &queue);
    if (status == CACHE_OK && !members_of(queue) && hold->phase != CACHE_REPLAYING &&
        are_too_many(&hold->cache->queues))
        status = CACHE_TOO_MANY_QUEUES;
    else if (status == CACHE_OK && !queues_reserve(&jobs, queue))
        status = CACHE_NO_MEMORY;
    if (status == CACHE_OK) {
        queue->scheduled++;
        hold->cache->queues.members++;
        *number = queue->number;
    } else if (queue) {
        queues_tidy(&jobs, queue);
    }
    hold_end(&jobs);
    return status;
}

void queues_unschedule(const struct hold *hold, uint16_t number)
{
    struct hold jobs;
    hold_begin(&jobs, hold->cache, JOBS_SHARD, hold->now_us);
    struct queue *queue = hold->cache->queues.by_number[number];
    queue->scheduled--;
    hold->cache->queues.members--;
    queues_tidy(&jobs, queue);
    hold_end(&jobs);
}

static void show(const struct hold *jobs, const struct queue *queue, queue_visitor *visit,
                 void *context)
{
    uint64_t oldest = MIN(heap_earliest(&queue->ready), jobs->now);
    visit(context, &(struct queue_figures){queue->name, queue->scheduled, queue->ready.count,
                                           queue->claimed, jobs->now - oldest});
}

void cache_each_queue(struct cache *cache, const char *name, queue_visitor *visit, void *context)
{
    struct hold jobs;
    hold_begin_politely(&jobs, cache, JOBS_SHARD);
    jobs_expire(&jobs, jobs.now);
    const struct queue *named = name ? queues_find(&jobs, name) : NULL;
    if (named)
        show(&jobs, named, visit, context);
    else if (name)
        visit(context, &(struct queue_figures){.name = name});
    for (size_t i = 0; !name && i < cache->queues.count; i++)
        if (members_of(cache->queues.by_name[i]))
            show(&jobs, cache->queues.by_name[i], visit, context);
    hold_end(&jobs);
}
