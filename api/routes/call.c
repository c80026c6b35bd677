// How a route gets things done that may take a while: a task of the store, or work for the crew.
#include "api/routes/routes.h"
#include "service/base/clock.h"

void call_init(struct call *call, struct api *api)
{
    call->api = api;
    call->sent = NULL;
    call->caller.edition = 0;
    call->has_task = call->has_chore = call->has_batch = false;
}

void call_end_task(struct request *request)
{
    struct call *call = call_of(request);
    if (!call->has_task)
        return;
    waiter_reset(request->waiter);
    store_end(call->api->store, &call->task);
    call->has_task = false;
}

struct task *call_new_task(struct request *request, enum task_kind kind)
{
    call_end_task(request);
    struct call *call = call_of(request);
    struct task *task = &call->task;
    memset(task, 0, offsetof(struct task, reading));
    task->kind = kind;
    task->waiter = request->waiter;
    task->worker = request->worker;
    call->has_task = true;
    call->before_step = NULL;
    return task;
}

static request_step advance;

// Work that has begun is finished, so the token counts only at the start and after a wait.
static void advance_if_allowed(struct request *request)
{
    if (access_admit_task(request))
        advance(request);
    else
        call_end_task(request);
}

static void advance(struct request *request)
{
    struct call *call = call_of(request);
    struct task *task = &call->task;
    if (call->before_step)
        call->before_step(request);
    if (task->waits_until && request_is_stopping(request))
        task->waits_until = 0;
    enum progress progress;
    do
        progress = store_step(call->api->store, task);
    while (progress == TASK_GOES_ON && !request_slice_is_over(request));

    switch (progress) {
    case TASK_DONE:
        call->next(request);
        break;
    case TASK_GOES_ON:
        request_yield(request, advance);
        break;
    case TASK_AWAITS:
        request_await(request, task->wake_at, advance);
        break;
    case TASK_WAITS:
        request_wait(request, task->wake_at, advance_if_allowed);
        break;
    }
}

void call_run(struct request *request, request_step *next)
{
    call_of(request)->next = next;
    advance_if_allowed(request);
}

static void await_chore(struct request *request)
{
    struct call *call = call_of(request);
    call->has_chore = !crew_has_done(call->api->crew, &call->chore, request->waiter);
    if (call->has_chore)
        request_await(request, CLOCK_NEVER, await_chore);
    else
        call->next(request);
}

void call_work(struct request *request, size_t bytes, void (*work)(void *request),
               request_step *next)
{
    if (bytes <= JSON_ON_WORKER_MAX) {
        work(request);
        next(request);
        return;
    }
    struct call *call = call_of(request);
    call->chore = (struct chore){.run = work, .context = request};
    call->next = next;
    crew_begin(call->api->crew, &call->chore);
    await_chore(request);
}

void call_expect_no_body(struct request *request, request_step *next)
{
    struct body_rules rules = {
        .too_large = PROBLEM_BAD_PARAMETER,
        .advice =
            "PATCH, incr, rate, lease and claim take no body, only a query. To store a value, "
            "use PUT.",
    };
    if (request->body_length)
        request_read_body(request, rules, next);
    else
        request_skip_body(request, next);
}

// Rounded up, so that no wait is shorter than asked.
uint64_t call_waits_until(const struct request *request, uint64_t default_ms)
{
    const struct query *query = &call_of(request)->query;
    uint64_t wait_ms = query->given & QUERY(WAIT) ? query->wait_ms : default_ms;
    return wait_ms ? clock_now_ms() + 1 + wait_ms : 0;
}

void call_end(struct request *request)
{
    struct call *call = call_of(request);
    if (call->has_chore)
        crew_finish(call->api->crew, &call->chore);
    call_end_task(request);
    if (call->has_batch)
        batch_body_free(&call->batch.body);
}
