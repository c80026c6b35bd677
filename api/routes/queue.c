// /queues
#include "api/json/writer.h"
#include "api/routes/routes.h"
#include "service/base/clock.h"
#include "service/base/units.h"

#define CLAIM_LIMIT_MAX 1000
#define DEFAULT_WAIT_MS 20000
#define DEFAULT_LEASE_MS 30000
#define DEFAULT_DEFER_MS 60000
// A claim stops at the job that takes its values past one of these: the second while the overload
// budget is short.
#define CLAIM_BYTES (4 * MIB)
#define CLAIM_BYTES_WHEN_SHORT (16 * KIB)
// What a job usually takes in a reply beside its value.
#define JOB_BYTES 256

static void write_job(struct buffer *out, const struct item *job, int64_t wall_lead_ms)
{
    char id[UNITS_TEXT_MAX];
    buffer_append(out, TEXT("{\"id\":\""));
    buffer_append(out, (struct text){id, units_format_hex(id, job->stamp)});
    buffer_append(out, TEXT("\",\"receipt\":\""));
    receipt_write(out, job);
    buffer_append(out, TEXT("\",\"attempt\":"));
    json_unsigned(out, job->attempt);
    buffer_append(out, TEXT(",\"key\":"));
    json_string(out, job->key);
    buffer_append(out, TEXT(",\"created_at\":"));
    json_unsigned(out, item_created_at_ms(job));
    buffer_append(out, TEXT(",\"at\":"));
    json_unsigned(out, job->settings.fixed_deadline + (uint64_t)wall_lead_ms);
    json_value_members(out, job);
    buffer_append(out, TEXT("}"));
}

static size_t reply_estimate(const struct claim *claim)
{
    return claim->bytes + (claim->count + 1) * JOB_BYTES;
}

static void write_jobs(void *context)
{
    struct request *request = context;
    const struct claim *claim = &call_of(request)->task.claim;
    struct buffer *out = &request->output;
    int64_t wall_lead_ms = clock_wall_lead_ms();
    buffer_grow(out, reply_estimate(claim));
    buffer_append(out, TEXT("{\"jobs\":["));
    for (size_t i = 0; i < claim->count; i++) {
        if (i)
            buffer_append(out, TEXT(","));
        write_job(out, &claim_jobs(claim)[i], wall_lead_ms);
    }
    buffer_append(out, TEXT("]}\n"));
}

static void send_jobs(struct request *request)
{
    call_end_task(request);
    reply_json(request);
}

static void after_claiming(struct request *request)
{
    const struct task *task = &call_of(request)->task;
    if (task->status == CACHE_OK || task->status == CACHE_NOT_FOUND)
        call_work(request, reply_estimate(&task->claim), write_jobs, send_jobs);
    else
        reply_failure(request, task->status);
}

// How much it will get is not known beforehand, and a claim that waits must hold no share.
static void decide_how_much_to_claim(struct request *request)
{
    struct call *call = call_of(request);
    struct claim *claim = &call->task.claim;
    struct server_usage usage = {0};
    if (claim->limit > 1)
        usage = server_usage(call->api->server);
    claim->max_bytes = usage.budget_bytes < usage.budget_limit / 2
                           ? MIN(CLAIM_BYTES, usage.budget_limit / 2)
                           : CLAIM_BYTES_WHEN_SHORT;
}

static void claim(struct request *request)
{
    struct call *call = call_of(request);
    const struct query *query = &call->query;
    struct task *task = call_new_task(request, TASK_CLAIM);
    task->claim = (struct claim){
        .name = call->name.data,
        .limit = query->limit ?: 1,
        .lease_ms = query->lease_ms ?: DEFAULT_LEASE_MS,
        .max_attempts = (uint32_t)query->max_attempts,
    };
    task->waits_until = call_waits_until(request, DEFAULT_WAIT_MS);
    call->before_step = decide_how_much_to_claim;
    call_run(request, after_claiming);
}

void queue_begin_claim(struct request *request)
{
    const struct call *call = call_of(request);
    if (call->query.limit > CLAIM_LIMIT_MAX)
        reply_problem(request, PROBLEM_BAD_PARAMETER, "limit is not a number from 1 to %d.",
                      CLAIM_LIMIT_MAX);
    else if (call->query.max_attempts && call->name.length > QUEUE_NAME_MAX)
        reply_problem(request, PROBLEM_BAD_PARAMETER,
                      "max_attempts: this queue's name is too long to have dead letters.");
    else
        call_expect_no_body(request, claim);
}

void queue_begin_settle(struct request *request)
{
    batch_read(request, BATCH_RECEIPTS);
}

static void after_settling(struct request *request)
{
    const struct call *call = call_of(request);
    const struct settlement *settlement = &call->task.settlement;
    struct buffer lost = {0};
    buffer_append(&lost, TEXT(",\"lost\":["));
    for (size_t i = 0, shown = 0; shown < settlement->lost; i++) {
        if (!settlement->receipts[i].is_lost)
            continue;
        buffer_append(&lost, shown++ ? TEXT(",") : TEXT(""));
        json_string(&lost, call->batch.body.texts[i]);
    }
    buffer_append(&lost, TEXT("]"));
    request->output.failure = lost.failure;
    reply_count(request, settlement->defers ? "deferred" : "acked",
                settlement->done - settlement->lost, buffer_text(&lost));
    buffer_free(&lost);
}

static void settle(struct request *request, bool defers)
{
    const struct call *call = call_of(request);
    call_new_task(request, TASK_SETTLE)->settlement = (struct settlement){
        .name = call->name.data,
        .receipts = call->batch.body.receipts,
        .count = call->batch.body.count,
        .defers = defers,
        .defer_ms = call->query.given & QUERY(FOR) ? call->query.for_ms : DEFAULT_DEFER_MS,
    };
    call_run(request, after_settling);
}

void queue_acknowledge(struct request *request)
{
    settle(request, false);
}

void queue_defer(struct request *request)
{
    settle(request, true);
}

static void write_queue(void *context, const struct queue_figures *queue)
{
    struct buffer *out = context;
    bool is_first = out->length && out->data[out->length - 1] == '[';
    buffer_append(out, is_first ? TEXT("{\"name\":") : TEXT(",{\"name\":"));
    json_string(out, text_of(queue->name));
    buffer_append(out, TEXT(",\"scheduled\":"));
    json_unsigned(out, queue->scheduled);
    buffer_append(out, TEXT(",\"ready\":"));
    json_unsigned(out, queue->ready);
    buffer_append(out, TEXT(",\"claimed\":"));
    json_unsigned(out, queue->claimed);
    buffer_append(out, TEXT(",\"oldest_ready_seconds\":"));
    json_seconds(out, queue->oldest_ready_ms);
    buffer_append(out, TEXT("}"));
}

static void after_listing(struct request *request)
{
    enum cache_status status = call_of(request)->task.status;
    buffer_append(&request->output, TEXT("]}\n"));
    if (status == CACHE_OK)
        reply_json(request);
    else
        reply_failure(request, status);
}

void queue_list(struct request *request)
{
    buffer_append(&request->output, TEXT("{\"queues\":["));
    call_new_task(request, TASK_LIST_QUEUES)->queue_listing =
        (struct queue_listing){call_of(request)->name.data, write_queue, &request->output};
    call_run(request, after_listing);
}

static void after_dropping(struct request *request)
{
    reply_count(request, "deleted", call_of(request)->task.dropping.deleted, TEXT(""));
}

void queue_delete(struct request *request)
{
    call_new_task(request, TASK_DROP_JOBS)->dropping =
        (struct dropping){.name = call_of(request)->name.data};
    call_run(request, after_dropping);
}
