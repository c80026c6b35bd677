// Keeps a token inside its prefix and its queues. Routes reach data only through tasks, and no task
// starts without passing here, so a route has nothing to remember.
#include "api/routes/routes.h"

struct scope {
    struct request *request;
    const struct rights *rights;
};

static bool admit_key(struct scope scope, struct text key)
{
    struct text prefix = scope.rights->prefix;
    return text_starts_with(key, prefix) ||
           access_refuse(scope.request, PROBLEM_OUT_OF_SCOPE,
                         "\"%.*s\" is outside this token's prefix, \"%.*s\".", TEXT_SHOWN(key),
                         TEXT_SHOWN(prefix));
}

static bool admit_queue(struct scope scope, const char *name)
{
    return rights_cover_queue(scope.rights, text_of(name)) ||
           access_refuse(scope.request, PROBLEM_OUT_OF_SCOPE,
                         "This token may not use the queue \"%s\". GET /access lists those that it "
                         "may.",
                         name);
}

// This holds for every token, or a wider one could hand its key to the queue's workers.
static bool admit_timer(struct scope scope, const struct item *timer)
{
    const char *queue = timer->settings.queue;
    struct text home =
        keyring_home_of_queue(call_of(scope.request)->caller.keyring, text_of(queue));
    return admit_queue(scope, queue) &&
           (text_starts_with(timer->key, home) ||
            access_refuse(scope.request, PROBLEM_OUT_OF_SCOPE,
                          "The access file gives the queue \"%s\" to the prefix \"%.*s\", and "
                          "\"%.*s\" is outside it. Use another queue.",
                          queue, TEXT_SHOWN(home), TEXT_SHOWN(timer->key)));
}

static bool admit_reading(struct scope scope, const struct reading *reading)
{
    for (size_t i = 0; i < reading->count; i++)
        if (!admit_key(scope, reading->keys[i]))
            return false;
    return true;
}

static bool admit_writing(struct scope scope, const struct writing *writing)
{
    for (size_t i = 0; i < writing->count; i++) {
        const struct item *item = &writing->changes[i].item;
        if (!admit_key(scope, item->key) || (item_has_queue(item) && !admit_timer(scope, item)))
            return false;
    }
    return true;
}

// The task may outlast the keyring, so the token's prefix takes the place of the query's.
static bool narrow(struct scope scope, struct text *prefix)
{
    struct text own = scope.rights->prefix;
    if (own.length <= prefix->length || !text_starts_with(own, *prefix))
        return admit_key(scope, *prefix);
    char *room = call_of(scope.request)->query.prefix.bytes;
    *prefix = (struct text){room, (size_t)(text_copy(room, own) - room)};
    return true;
}

// A queue may hold jobs from before it was given to the prefix, which the store then withholds.
static bool admit_jobs(struct scope scope, const char *queue, struct text *prefix)
{
    *prefix = TEXT("");
    return admit_queue(scope, queue) && narrow(scope, prefix);
}

static void show_if_covered(void *request, const struct queue_figures *queue)
{
    const struct queue_listing *unfiltered = &call_of(request)->caller.unfiltered_queues;
    const struct rights *rights = access_rights(request);
    if (rights && rights_cover_queue(rights, text_of(queue->name)))
        unfiltered->visit(unfiltered->context, queue);
}

static bool admit_queue_listing(struct scope scope, struct queue_listing *listing)
{
    if (listing->name)
        return admit_queue(scope, listing->name);
    call_of(scope.request)->caller.unfiltered_queues = *listing;
    *listing = (struct queue_listing){NULL, show_if_covered, scope.request};
    return true;
}

bool scope_confine(struct request *request, const struct rights *rights, struct task *task)
{
    struct scope scope = {request, rights};
    switch (task->kind) {
    case TASK_READ:
        return admit_reading(scope, &task->reading);
    case TASK_WRITE:
        return admit_writing(scope, &task->writing);
    case TASK_LEASE:
        return admit_key(scope, task->leasing.lease.key);
    case TASK_GIVE_UP:
        return admit_key(scope, task->giving_up.key);
    case TASK_LIST:
        return narrow(scope, &task->listing.prefix);
    case TASK_PURGE:
        return narrow(scope, &task->purge.prefix);
    case TASK_FOLLOW: // one that is open cannot change its filter
        return task->following.is_open ? admit_key(scope, task->following.filter.prefix)
                                       : narrow(scope, &task->following.filter.prefix);
    case TASK_CLAIM:
        return admit_jobs(scope, task->claim.name, &task->claim.prefix);
    case TASK_SETTLE:
        return admit_jobs(scope, task->settlement.name, &task->settlement.prefix);
    case TASK_DROP_JOBS:
        return admit_jobs(scope, task->dropping.name, &task->dropping.prefix);
    case TASK_LIST_QUEUES:
        return admit_queue_listing(scope, &task->queue_listing);
    case TASK_MONITOR:
    case TASK_FIGURES:
    case TASK_KINDS:
        break;
    }
    return !rights->prefix.length ||
           access_refuse(request, PROBLEM_OUT_OF_SCOPE,
                         "These figures are about every key, and this token has a prefix. Use one "
                         "that allows \"metrics\".");
}
