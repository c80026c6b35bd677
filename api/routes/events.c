// GET /events, as Server-Sent Events. A message's id is the position that follows it, so resuming
// is just reading from the id.
#include "api/json/writer.h"
#include "api/routes/routes.h"
#include "service/base/clock.h"

#define HEARTBEAT_MS 15000
#define EVENTS_PER_READ 64
// One step stops at whichever comes first, so that other clients get their turn. Most events then
// still fit the block.
#define STEP_BYTES (STREAM_BLOCK_BYTES - 2 * KIB)
#define STEP_EVENTS 2048
#define DEFAULT_CAUSES (1U << CACHE_EXPIRED | 1U << CACHE_EVICTED)

static void write_id(struct request *request)
{
    const struct call *call = call_of(request);
    buffer_append(&request->output, TEXT("id: "));
    position_write(&request->output,
                   (struct position){history_epoch(call->api->history), call->subscriber.position});
    buffer_append(&request->output, TEXT("\n"));
}

// Browsers drop a message that has no data.
static void write_gap(struct request *request)
{
    write_id(request);
    buffer_append(&request->output,
                  TEXT("event: gap\ndata: {\"detail\":\"Events may have been missed.\"}\n\n"));
}

static bool is_wanted(const struct query *query, const struct event *event)
{
    uint64_t causes = query->numbers[PARAMETER_CAUSE] ?: DEFAULT_CAUSES;
    return (causes >> event->cause & 1) &&
           text_starts_with(entry_key(event->entry), query_prefix(query));
}

static void write_event(struct request *request, const struct event *event)
{
    struct buffer *out = &request->output;
    write_id(request);
    buffer_append(out, TEXT("event: "));
    buffer_append(out, cause_names[event->cause]);
    buffer_append(out, TEXT("\ndata: {\"key\":"));
    json_string(out, entry_key(event->entry));
    buffer_append(out, TEXT(",\"cause\":"));
    json_string(out, cause_names[event->cause]);
    buffer_append(out, TEXT(",\"created_at\":"));
    json_unsigned(out, event->created_at);
    buffer_append(out, TEXT(",\"at\":"));
    json_unsigned(out, event->at);
    if (call_of(request)->query.numbers[PARAMETER_VALUES] && event->cause != CACHE_DELETED) {
        if (event->has_value)
            json_value_members(out, event->entry);
        else
            buffer_append(out, TEXT(",\"value_omitted\":true"));
    }
    buffer_append(out, TEXT("}\n\n"));
}

// True when the subscriber has caught up.
static bool write_events(struct request *request)
{
    struct call *call = call_of(request);
    for (size_t seen = 0; seen < STEP_EVENTS && request->output.length < STEP_BYTES;) {
        struct event *events[EVENTS_PER_READ];
        uint64_t position = call->subscriber.position;
        bool gap;
        size_t count = history_read(call->api->history, &position, events, EVENTS_PER_READ, &gap);
        for (size_t i = 0; i < count; i++) {
            if (request->output.length < STEP_BYTES) {
                call->subscriber.position++;
                if (is_wanted(&call->query, events[i]))
                    write_event(request, events[i]);
            }
            event_release(events[i]);
        }
        if (gap) {
            call->subscriber.position = position;
            write_gap(request);
        } else if (count < EVENTS_PER_READ) {
            return call->subscriber.position == position;
        }
        seen += count;
    }
    return false;
}

// On a whole second, so that many idle subscribers cost one wake-up.
static uint64_t next_heartbeat(uint64_t now)
{
    return (now + HEARTBEAT_MS) / 1000 * 1000;
}

static void send_more(struct request *request)
{
    struct subscriber *subscriber = &call_of(request)->subscriber;
    bool is_stopping = request_is_stopping(request);
    waitlist_add(&call_of(request)->api->subscribers, request->waiter);
    bool has_caught_up = write_events(request);
    uint64_t now = clock_now_ms();
    // It carries the id, so that a subscriber whose filter is quiet does not resume from long ago.
    if (!request->output.length && now >= subscriber->heartbeat_at) {
        buffer_append(&request->output, TEXT(": heartbeat\n"));
        write_id(request);
        buffer_append(&request->output, TEXT("\n"));
    }
    if (request->output.length)
        subscriber->heartbeat_at = next_heartbeat(now);
    else if (!has_caught_up || !is_stopping)
        request_wait(request, has_caught_up ? subscriber->heartbeat_at : 0, send_more);
}

static void unsubscribe(struct request *request)
{
    const struct call *call = call_of(request);
    history_detach(call->api->history, call->query.numbers[PARAMETER_VALUES]);
}

void events_subscribe(struct request *request)
{
    struct call *call = call_of(request);
    struct buffer *out = &request->output;
    struct text header = request->headers[HEADER_LAST_EVENT_ID];
    struct position from = call->query.position;
    if (header.length && !position_parse(header, &from)) {
        reply_problem(request, PROBLEM_BAD_HEADER,
                      "Last-Event-ID is not an id that this service gave out. Send one unchanged, "
                      "or none to start from now.");
        return;
    }
    buffer_append(out, TEXT("retry: 1000\n"));
    // EventSource gives up for good on any status but 200, and reconnects when a stream ends.
    if (!call->api->is_loaded || request_is_stopping(request) || request->method == METHOD_HEAD) {
        buffer_append(out, TEXT("\n"));
        reply_output(request, 200, "text/event-stream");
        return;
    }

    uint64_t epoch = history_epoch(call->api->history);
    uint64_t next = history_attach(call->api->history, call->query.numbers[PARAMETER_VALUES]);
    call->cleanup = unsubscribe;
    if (!header.length && !(call->query.given & QUERY(AFTER)))
        from = (struct position){epoch, next};
    // Position 0 is never held, so an id from another run leads to a gap.
    call->subscriber =
        (struct subscriber){from.epoch == epoch ? from.number : 0, next_heartbeat(clock_now_ms())};
    buffer_append(out, TEXT("id: "));
    position_write(out, from);
    buffer_append(out, TEXT("\nevent: ready\ndata: {}\n\n"));
    reply_stream(request, "text/event-stream", send_more);
}
