#include "api/server/upload.h"

#define FIRST_UNSIZED_CAPACITY (4 * KIB)

void request_skip_body(struct request *request, request_step *next)
{
    exchange_of(request)->upload.next = next;
}

static bool fits_limit(struct exchange *exchange, uint64_t length)
{
    const struct body_rules *rules = &exchange->upload.rules;
    return length <= rules->limit || reply_problem(&exchange->request, rules->too_large,
                                                   "The body is over the limit of %zu bytes. %s",
                                                   rules->limit, rules->advice);
}

// With room for a NUL. On false the request is waiting to run `retry`, or has been refused.
static bool resize_body(struct exchange *exchange, size_t length, request_step *retry)
{
    struct request *request = &exchange->request;
    return request_reserve(request, length * exchange->upload.rules.copies, retry) &&
           (buffer_resize(&request->body, length + 1) || reply_out_of_memory(request));
}

static void admit_body(struct request *request)
{
    struct exchange *exchange = exchange_of(request);
    size_t length = request->body_length;
    if (length == BODY_UNSIZED) {
        request->body.limit = exchange->upload.rules.limit + 1;
        length = MIN(FIRST_UNSIZED_CAPACITY, exchange->upload.rules.limit);
    }
    resize_body(exchange, length, admit_body);
}

void request_read_body(struct request *request, struct body_rules rules, request_step *next)
{
    struct exchange *exchange = exchange_of(request);
    exchange->upload.next = next;
    exchange->upload.rules = rules;
    if (request->body_length == BODY_UNSIZED || fits_limit(exchange, request->body_length))
        admit_body(request);
}

// The transport offers the same piece again once the request goes on, and room is sought then.
static void await_piece(struct request *request)
{
    (void)request;
}

bool upload_make_room(struct exchange *exchange, size_t length)
{
    const struct buffer *body = &exchange->request.body;
    if (!body->data || length < body->capacity - body->length)
        return true;
    length += body->length;
    return fits_limit(exchange, length) &&
           resize_body(exchange, MIN(length + length / 2, exchange->upload.rules.limit),
                       await_piece);
}

void upload_note_activity(struct exchange *exchange)
{
    exchange->upload.heard_at = exchange->home->loop->now;
    if (exchange->request.body.data && exchange->share.bytes <= BUDGET_SMALL_SHARE)
        list_move_to_end(&exchange->home->small_uploads, &exchange->upload.link);
    else
        list_remove(&exchange->upload.link);
}

void upload_take(struct exchange *exchange, struct text piece)
{
    // Only a body that is kept counts as progress, so discarding one cannot go on for ever.
    if (!exchange->request.body.data)
        return;
    buffer_append(&exchange->request.body, piece);
    exchange->pace.received += piece.length;
    upload_note_activity(exchange);
}

bool upload_finish(struct exchange *exchange)
{
    struct request *request = &exchange->request;
    struct buffer *body = &request->body;
    if (!body->data)
        return true;
    if (body->capacity > body->length + 1 && !buffer_resize(body, body->length + 1))
        return reply_out_of_memory(request);
    body->data[body->length] = '\0';
    return true;
}
