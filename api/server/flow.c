// Each step is followed by `settle`, which puts the exchange where the step's outcome calls for:
// among the parked, or among the transfers, where the client's pace is watched.
//
// A parked exchange costs nothing until its waiter reaches the inbox or its timer fires. Either
// moves it to `woken`, and its step runs in the worker's next round.
#include "api/server/flow.h"

#include "api/server/upload.h"
#include "service/base/check.h"
#include "service/base/clock.h"

// When thousands are woken at once, other clients are served after each so many.
#define WOKEN_PER_ROUND 128
#define DISCARD_MAX (256 * KIB)
#define ORPHANS_MAX 1024
// Enough for the reply to any write, or for any problem.
#define OUTPUT_RESERVED 768

static void wake(struct exchange *exchange)
{
    enum parking kind = exchange->parked.kind;
    if (kind == PARKED_FOR_OTHERS || kind == PARKED_FOR_ROOM || kind == PARKED_FOR_WORK)
        exchange_enter(exchange, &exchange->home->woken);
}

static void wake_on_time(struct timer *timer)
{
    wake(CONTAINER_OF(timer, struct exchange, timer));
}

static void enlist(struct exchange *exchange)
{
    struct exchanges *home = exchange->home;
    enum parking kind = exchange->parked.kind;
    exchange_enter(exchange, kind == PARKED_FOR_SLICE  ? &home->yielding
                             : kind == PARKED_FOR_WORK ? &home->awaiting
                                                       : &home->waiting);
    exchange->timer.fire = wake_on_time;
    timer_set(&home->loop->timers, &exchange->timer, exchange->parked.until);
    if (exchange->is_deserted)
        exchange_desert(exchange);
    else if (kind == PARKED_FOR_OTHERS && exchange->connection->peer_has_closed)
        connection_drop(exchange->connection);
}

// From now on it holds only its reply.
static void trim_to_reply(struct exchange *exchange)
{
    struct request *request = &exchange->request;
    if (request->body.data)
        buffer_free(&request->body);
    size_t borrowed = MIN(exchange->share.bytes, exchange->reply.body.length);
    exchange_set_share(exchange, MAX(request->output.capacity, borrowed));
}

static void settle(struct exchange *exchange)
{
    if (exchange->request.status)
        trim_to_reply(exchange);
    if (exchange->parked.kind) {
        enlist(exchange);
        return;
    }
    CHECK(exchange->request.status || (exchange->phase == PHASE_BODY && exchange->upload.next));
    waiter_reset(&exchange->waiter);
    if (exchange->is_deserted) {
        exchange_desert(exchange);
        return;
    }
    exchange_start_transfer(exchange);
    if (exchange->request.body.data)
        upload_note_activity(exchange);
}

static void prepare_step(struct exchange *exchange)
{
    exchange_unpark(exchange);
    exchange->home->slice_ends_us = 0;
}

static void refuse_bad_head(struct exchange *exchange, bool needs_host)
{
    const struct head *head = &exchange->head;
    struct request *request = &exchange->request;
    if (head->is_too_large)
        reply_problem(request, PROBLEM_HEAD_TOO_LARGE,
                      "The request's target and headers are over %zu bytes, or there are too many "
                      "of them. Send fewer; cookies are not needed.",
                      HEAD_BYTES_MAX);
    else if (head->bad_framing)
        reply_problem(request, PROBLEM_BAD_FRAMING,
                      "%s. Send one Content-Length, or Transfer-Encoding: chunked.",
                      head->bad_framing);
    else if (head->lacks_memory)
        reply_out_of_memory(request);
    else if (head->has_forbidden_byte)
        reply_problem(request, PROBLEM_BAD_HEADER,
                      "A header holds a byte that HTTP forbids there.");
    else if (head->repeated)
        reply_problem(request, PROBLEM_BAD_HEADER,
                      "%s was sent twice with different values. Send it once.", head->repeated);
    else if (needs_host && !request->headers[HEADER_HOST].data)
        reply_problem(request, PROBLEM_BAD_HEADER, "HTTP/1.1 needs a Host header. Send one.");
}

// A write goes on when its client has left, so on a stalled disk they could pile up without end.
static void refuse_if_piling_up(struct exchange *exchange)
{
    struct request *request = &exchange->request;
    if (exchange->home->orphan_count >= ORPHANS_MAX && request->method > METHOD_HEAD &&
        !request->status)
        reply_problem(request, PROBLEM_OVERLOADED,
                      "Too many writes are unfinished. Try again shortly.");
}

void flow_begin(struct exchange *exchange, bool needs_host)
{
    const struct server_handler *handler = exchange->home->handler;
    exchange->phase = PHASE_BODY;
    exchange->request.started_us = clock_now_us();
    connection_begin_request(exchange->connection);
    head_finish(&exchange->head, &exchange->request);
    refuse_bad_head(exchange, needs_host);
    refuse_if_piling_up(exchange);
    prepare_step(exchange);
    handler->begin(handler->context, &exchange->request);
    settle(exchange);
}

bool flow_refusal_can_wait(const struct exchange *exchange)
{
    const struct request *request = &exchange->request;
    bool awaits_go_ahead = request->body_length && request->headers[HEADER_EXPECT].data;
    return request->body_length <= DISCARD_MAX && !awaits_go_ahead;
}

bool flow_take(struct exchange *exchange, struct text piece)
{
    if (!exchange->parked.kind && !upload_make_room(exchange, piece.length))
        settle(exchange);
    if (exchange->parked.kind)
        return false;
    upload_take(exchange, piece);
    return true;
}

void flow_take_in_place(struct exchange *exchange, size_t length)
{
    exchange->request.body.length += length;
    exchange->pace.received += length;
}

static void run_step(struct exchange *exchange, request_step *step)
{
    prepare_step(exchange);
    step(&exchange->request);
    settle(exchange);
}

static void answer(struct request *request)
{
    struct exchange *exchange = exchange_of(request);
    exchange->phase = PHASE_ANSWER;
    // Once something has changed, the reply must not fail for lack of memory.
    if (request->method > METHOD_HEAD && !buffer_room(&request->output, OUTPUT_RESERVED))
        reply_out_of_memory(request);
    else if (upload_finish(exchange))
        exchange->upload.next(request);
}

void flow_answer(struct exchange *exchange)
{
    if (!exchange->request.status)
        run_step(exchange, answer);
}

void flow_answer_later(struct exchange *exchange)
{
    if (exchange->request.status)
        return;
    exchange->parked.kind = PARKED_FOR_TURN;
    exchange->parked.next = answer;
    exchange_enter(exchange, &exchange->home->complete);
}

static void run_stream_step(struct exchange *exchange, request_step *step)
{
    struct buffer *output = &exchange->request.output;
    bool was_parked = exchange->parked.kind;
    exchange->reply.output_sent = output->length = 0;
    prepare_step(exchange);
    step(&exchange->request);
    // Ending early is safe: the client resumes from the last whole event that it has.
    exchange->reply.has_ended = output->failure || (!output->length && !exchange->parked.kind);
    if (output->length || exchange->reply.has_ended)
        exchange_unpark(exchange);
    if (output->failure || !output->length)
        buffer_free(output);
    // A stream that never catches up is one long transfer, whose pace must not start afresh.
    if (was_parked || exchange->parked.kind)
        settle(exchange);
    else
        trim_to_reply(exchange);
}

struct text flow_peek_stream(struct exchange *exchange)
{
    const struct buffer *output = &exchange->request.output;
    if (exchange->reply.output_sent == output->length && !exchange->reply.has_ended &&
        !exchange->parked.kind)
        run_stream_step(exchange, exchange->reply.more);
    return output->data ? text_skip(buffer_text(output), exchange->reply.output_sent) : TEXT("");
}

void flow_consume_stream(struct exchange *exchange, size_t length)
{
    exchange->reply.output_sent += length;
}

static void resume(struct exchange *exchange)
{
    (exchange->reply.more ? run_stream_step : run_step)(exchange, exchange->parked.next);
    if (exchange->parked.kind)
        return;
    if (!exchange->connection)
        exchange_end(exchange);
    else if (!exchange->is_deserted)
        exchange->connection->transport->go_on(exchange);
}

// Returns how many requests, from the first, it has covered.
static size_t prefetch(struct exchanges *exchanges)
{
    struct text keys[SERVER_PREFETCH_MAX];
    size_t requests = 0, count = 0;
    LIST_EACH (link, &exchanges->complete) {
        if (requests == COUNT_OF(keys))
            break;
        requests++;
        keys[count] = exchange_at(link)->request.key;
        count += keys[count].data != NULL;
    }
    if (count > 1 && exchanges->handler->prefetch)
        exchanges->handler->prefetch(exchanges->handler->context, keys, count);
    return requests;
}

static void resume_first(struct link *list, size_t most)
{
    for (; most && !list_is_empty(list); most--)
        resume(exchange_at(list->next));
}

void flows_answer(struct exchanges *exchanges)
{
    while (!list_is_empty(&exchanges->complete))
        resume_first(&exchanges->complete, prefetch(exchanges));
}

void flows_run(struct exchanges *exchanges)
{
    flows_answer(exchanges);
    for (struct waiter *waiter; (waiter = inbox_take(&exchanges->loop->inbox));)
        wake(CONTAINER_OF(waiter, struct exchange, waiter));
    resume_first(&exchanges->woken, WOKEN_PER_ROUND);
    resume_first(&exchanges->yielding, 1);
}

bool flows_are_due(const struct exchanges *exchanges)
{
    return !list_is_empty(&exchanges->complete) || !list_is_empty(&exchanges->woken) ||
           !list_is_empty(&exchanges->yielding);
}

void flows_wake_waiting(struct exchanges *exchanges)
{
    LIST_EACH (link, &exchanges->waiting)
        wake(exchange_at(link));
}

void flows_end_orphans(struct exchanges *exchanges)
{
    struct link *lists[] = {&exchanges->waiting, &exchanges->awaiting, &exchanges->woken,
                            &exchanges->yielding};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        LIST_EACH (link, lists[i])
            if (!exchange_at(link)->connection)
                exchange_end(exchange_at(link));
}
