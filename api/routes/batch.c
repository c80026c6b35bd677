// /batch/get, /batch/put and /batch/delete, and reading any body that is a batch.
#include "api/json/writer.h"
#include "api/routes/routes.h"

// What an entry of a reply usually takes beside its key and value.
#define ROW_BYTES 128

// The text is not needed once it has been parsed.
static void parse(void *context)
{
    struct request *request = context;
    struct call *call = call_of(request);
    call->batch.is_valid = batch_body_read(&call->batch.body, call->batch.kind,
                                           buffer_text(&request->body), call->api->config);
    buffer_free(&request->body);
}

static void after_parsing(struct request *request)
{
    const struct call *call = call_of(request);
    if (call->batch.is_valid)
        call->route->answer(request);
    else
        reply_problem(request, call->batch.body.problem, "%s", call->batch.body.detail);
}

static void admit_parse(struct request *request)
{
    struct call *call = call_of(request);
    size_t length = request->body.length;
    call->batch.share = length + batch_body_cost(call->batch.kind, length);
    if (!request_reserve(request, call->batch.share, admit_parse))
        return;
    call->batch.body.arena = (struct json_arena){0};
    call->batch.body.changes = NULL;
    call->has_batch = true;
    call_work(request, length, parse, after_parsing);
}

void batch_read(struct request *request, enum batch_kind kind)
{
    struct body_rules rules = {
        .limit = BATCH_BYTES_MAX,
        .too_large = PROBLEM_BATCH_TOO_LARGE,
        .advice = "Split the batch.",
        .copies = 2, // the text, and the strings parsed from it
    };
    struct text coding = request->headers[HEADER_CONTENT_ENCODING];
    call_of(request)->batch.kind = kind;
    if (coding.length && !text_matches(coding, TEXT("identity")))
        reply_problem(request, PROBLEM_BAD_HEADER,
                      "Content-Encoding: a batch cannot be compressed. Send plain JSON.");
    else
        request_read_body(request, rules, admit_parse);
}

void batch_begin_get(struct request *request)
{
    batch_read(request, BATCH_GET);
}

void batch_begin_put(struct request *request)
{
    batch_read(request, BATCH_PUT);
}

void batch_begin_delete(struct request *request)
{
    batch_read(request, BATCH_DELETE);
}

// With `peek` it says all that /batch/put needs to make the same entry, whatever the defaults
// there.
static void write_row(struct buffer *out, const struct item *item, bool peeks)
{
    if (!item->stamp) {
        buffer_append(out, TEXT("null"));
        return;
    }
    char etag[ETAG_LENGTH + 1];
    etag_format(item->stamp, etag);
    buffer_append(out, TEXT("{\"key\":"));
    json_string(out, item->key);
    if (json_value_members(out, item) && peeks && !item->labels.content_type.length)
        buffer_append(out, TEXT(",\"content_type\":\"\""));
    buffer_append(out, TEXT(",\"etag\":\"\\"));
    buffer_append(out, (struct text){etag, ETAG_LENGTH - 1});
    buffer_append(out, TEXT("\\\"\""));
    if (!peeks)
        json_ttl_member(out, item->settings.ttl_ms);
    else if (!item->settings.deadline)
        buffer_append(out, TEXT(",\"ttl\":0"));
    if (peeks)
        json_settings_members(out, &item->settings);
    buffer_append(out, TEXT("}"));
}

static size_t reply_estimate(const struct reading *reading)
{
    return MIN(reading->bytes + reading->count * ROW_BYTES, BATCH_BYTES_MAX);
}

static void write_rows(void *context)
{
    struct request *request = context;
    const struct call *call = call_of(request);
    const struct reading *reading = &call->task.reading;
    struct buffer *out = &request->output;
    out->limit = BATCH_BYTES_MAX;
    buffer_grow(out, reply_estimate(reading));
    buffer_append(out, TEXT("{\"entries\":["));
    for (size_t i = 0; i < reading->count && !out->failure; i++) {
        if (i)
            buffer_append(out, TEXT(","));
        write_row(out, &reading->items[i], call->query.peek);
    }
    buffer_append(out, TEXT("]}\n"));
}

static void refuse_large_reply(struct request *request)
{
    buffer_free(&request->output);
    reply_problem(
        request, PROBLEM_BATCH_TOO_LARGE,
        "The reply would be over the limit of %zu bytes. Ask for fewer keys, or GET large "
        "values one by one.",
        BATCH_BYTES_MAX);
}

static void send_rows(struct request *request)
{
    call_end_task(request);
    batch_body_free(&call_of(request)->batch.body);
    if (request->output.failure == BUFFER_OVER_LIMIT)
        refuse_large_reply(request);
    else
        reply_json(request);
}

static void find_items(struct request *request, bool is_use);

// What was found before the wait may have lapsed during it.
static void find_again_with_room(struct request *request)
{
    if (request_reserve(request, call_of(request)->batch.reply_share, find_again_with_room))
        find_items(request, false);
}

// It has only references so far, so a reply that would be too large is refused before any is
// copied.
static void after_finding(struct request *request)
{
    struct call *call = call_of(request);
    const struct reading *reading = &call->task.reading;
    call->batch.reply_share = call->batch.share + reply_estimate(reading);
    if (call->task.status != CACHE_OK) {
        reply_failure(request, call->task.status);
    } else if (reading->bytes > BATCH_BYTES_MAX) {
        refuse_large_reply(request);
    } else if (request_try_reserve(request, call->batch.reply_share)) {
        call_work(request, reply_estimate(reading), write_rows, send_rows);
    } else {
        call_end_task(request);
        find_again_with_room(request);
    }
}

static void find_items(struct request *request, bool is_use)
{
    const struct batch_body *body = &call_of(request)->batch.body;
    call_new_task(request, TASK_READ)->reading = (struct reading){
        body->texts, body->items, body->count, is_use, .max_bytes = BATCH_BYTES_MAX};
    call_run(request, after_finding);
}

void batch_get(struct request *request)
{
    find_items(request, !call_of(request)->query.peek);
}

static void after_writing(struct request *request)
{
    const struct call *call = call_of(request);
    reply_count(request, call->batch.kind == BATCH_PUT ? "stored" : "deleted",
                call->task.writing.applied, TEXT(""));
}

void batch_write(struct request *request)
{
    const struct batch_body *body = &call_of(request)->batch.body;
    call_new_task(request, TASK_WRITE)->writing =
        (struct writing){.changes = body->changes, .count = body->count};
    call_run(request, after_writing);
}
