// GET /events, as Server-Sent Events. A message's id is the position that follows it, so resuming
// is just reading from the id.
#include "api/json/writer.h"
#include "api/routes/routes.h"
#include "service/base/clock.h"

#define HEARTBEAT_MS 15000
// One step of the store can add as much again, or more if its values need escapes.
#define STEP_BYTES (STREAM_BLOCK_BYTES / 4)
#define DEFAULT_CAUSES (1U << CACHE_EXPIRED | 1U << CACHE_EVICTED)

static void begin_message(struct request *request, struct text name)
{
    struct buffer *out = &request->output;
    buffer_append(out, TEXT("id: "));
    position_write(out, call_of(request)->task.following.position);
    buffer_append(out, TEXT("\nevent: "));
    buffer_append(out, name);
    buffer_append(out, TEXT("\ndata: "));
}

// Several clients drop a message that has no data, and its id with it.
static void write_message(struct request *request, struct text name, struct text data)
{
    begin_message(request, name);
    buffer_append(&request->output, data);
    buffer_append(&request->output, TEXT("\n\n"));
}

static void write_event(void *context, const struct event *event)
{
    struct request *request = context;
    struct buffer *out = &request->output;
    begin_message(request, cause_names[event->cause]);
    buffer_append(out, TEXT("{\"key\":"));
    json_string(out, event->item.key);
    buffer_append(out, TEXT(",\"cause\":"));
    json_string(out, cause_names[event->cause]);
    buffer_append(out, TEXT(",\"created_at\":"));
    json_unsigned(out, event->created_at);
    buffer_append(out, TEXT(",\"at\":"));
    json_unsigned(out, event->at);
    if (call_of(request)->query.values && event->cause != CACHE_DELETED) {
        if (event->has_value)
            json_value_members(out, &event->item);
        else
            buffer_append(out, TEXT(",\"value_omitted\":true"));
    }
    buffer_append(out, TEXT("}\n\n"));
}

// On a whole second, so that many idle subscribers cost one wake-up.
static uint64_t next_heartbeat(uint64_t now)
{
    return (now + HEARTBEAT_MS) / 1000 * 1000;
}

// If the store fails or the token goes, the stream ends. The client then resumes, or is told why
// not.
static void send_more(struct request *request)
{
    struct call *call = call_of(request);
    struct task *task = &call->task;
    if (!access_admit_task(request))
        return;
    bool is_stopping = request_is_stopping(request);
    enum progress progress;
    do
        progress = store_step(call->api->store, task);
    while (progress == TASK_GOES_ON && request->output.length < STEP_BYTES &&
           !request_slice_is_over(request));
    if (progress == TASK_DONE && task->status != CACHE_OK)
        return;
    if (progress == TASK_DONE)
        write_message(request, TEXT("gap"), TEXT("{\"detail\":\"Events may have been missed.\"}"));

    uint64_t now = clock_now_ms();
    // It carries the id, so that a subscriber whose filter is quiet does not resume from long ago.
    if (!request->output.length && now >= call->heartbeat_at)
        write_message(request, TEXT("heartbeat"), TEXT("{}"));
    if (request->output.length)
        call->heartbeat_at = next_heartbeat(now);
    else if (progress == TASK_GOES_ON)
        request_yield(request, send_more);
    else if (!is_stopping)
        request_wait(request, MIN(task->wake_at, call->heartbeat_at), send_more);
}

// EventSource gives up for good on any status but 200, and reconnects when a stream ends.
static void ask_to_come_back(struct request *request)
{
    buffer_append(&request->output, TEXT("retry: 1000\n\n"));
    reply_output(request, 200, "text/event-stream");
}

static void open_stream(struct request *request)
{
    struct call *call = call_of(request);
    if (call->task.status != CACHE_OK) {
        ask_to_come_back(request);
        return;
    }
    call->heartbeat_at = next_heartbeat(clock_now_ms());
    buffer_append(&request->output, TEXT("retry: 1000\n"));
    write_message(request, TEXT("ready"), TEXT("{}"));
    reply_stream(request, "text/event-stream", send_more);
}

void events_subscribe(struct request *request)
{
    const struct call *call = call_of(request);
    const struct query *query = &call->query;
    // A client that reconnects keeps its URL, and adds the newer id to it or to its headers.
    struct given_position from =
        query->last_event_id.is_given ? query->last_event_id : query->after;
    struct text header = request->headers[HEADER_LAST_EVENT_ID];
    if (header.length && !position_parse(header, &from.position)) {
        reply_problem(request, PROBLEM_BAD_HEADER,
                      "Last-Event-ID is not an id that this service gave out. Send one unchanged, "
                      "or none to start from now.");
        return;
    }
    if (!call->api->store->is_loaded || request_is_stopping(request) ||
        request->method == METHOD_HEAD) {
        ask_to_come_back(request);
        return;
    }
    struct task *task = call_new_task(request, TASK_FOLLOW);
    task->waits_until = CLOCK_NEVER;
    task->following = (struct following){
        .filter = {query_prefix(query), (unsigned)query->causes ?: DEFAULT_CAUSES, query->values},
        .visit = write_event,
        .context = request,
        .resumes = from.is_given || header.length,
        .position = from.position,
    };
    call_run(request, open_stream);
}
