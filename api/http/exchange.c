// One request, as the daemon presents it: a call for the head, one for each piece of the body, and
// a last one. Only a reply queued in the last call keeps the connection open, and none can be
// queued between the pieces.
#include <stdlib.h>

#include "api/http/worker.h"
#include "service/base/check.h"
#include "service/base/clock.h"

// A refused body up to this size is read and discarded, to keep the connection.
#define DISCARD_MAX (256 * KIB)
// Requests in one turn of a worker's loop.
#define BUSY_TURN 4
#define FIRST_CHUNKED_CAPACITY (4 * KIB)

void request_skip_body(struct request *request, request_step *next)
{
    connection_of(request)->exchange.answer = next;
}

static bool fits_limit(struct exchange *exchange, uint64_t length)
{
    const struct body_rules *rules = &exchange->body_rules;
    return length <= rules->limit || reply_problem(&exchange->request, rules->too_large,
                                                   "The body is over the limit of %zu bytes. %s",
                                                   rules->limit, rules->advice);
}

// On false the request is waiting to run `retry`, or has been refused.
static bool make_room_for_body(struct exchange *exchange, size_t length, request_step *retry)
{
    struct request *request = &exchange->request;
    if (!request_reserve(request, length * exchange->body_rules.copies, retry))
        return false;
    // A route may make the block an entry.
    size_t capacity = entry_block_size(exchange->body_rules.headroom + length + 1);
    return buffer_resize(&request->body, capacity) || reply_out_of_memory(request);
}

static void admit_body(struct request *request)
{
    struct exchange *exchange = &connection_of(request)->exchange;
    bool is_chunked = request->body_length == BODY_CHUNKED;
    if (make_room_for_body(exchange, is_chunked ? FIRST_CHUNKED_CAPACITY : request->body_length,
                           admit_body))
        request->body.length = exchange->body_rules.headroom;
}

void request_read_body(struct request *request, struct body_rules rules, request_step *next)
{
    struct exchange *exchange = &connection_of(request)->exchange;
    exchange->answer = next;
    exchange->body_rules = rules;
    if (request->body_length == BODY_CHUNKED || fits_limit(exchange, request->body_length))
        admit_body(request);
}

// The daemon offers the same piece again once the request goes on, and the room is sought then.
static void offer_piece_again(struct request *request)
{
    (void)request;
}

// False when the piece must wait for room.
static bool take_piece(struct exchange *exchange, struct text piece)
{
    struct buffer *body = &exchange->request.body;
    if (body->data && piece.length >= body->capacity - body->length) {
        size_t length = body->length - exchange->body_rules.headroom + piece.length;
        if (fits_limit(exchange, length))
            make_room_for_body(exchange, MIN(length + length / 2, exchange->body_rules.limit),
                               offer_piece_again);
        if (exchange->wait.next)
            return false;
    }
    if (exchange->request.status) {
        buffer_free(body);
        budget_set(connection_of(&exchange->request), 0);
    } else if (body->data) {
        // Only a body that is kept counts as progress, so discarding one cannot go on for ever.
        exchange->bytes_moved += piece.length;
        buffer_append(body, piece);
    }
    return true;
}

static void finish_body(struct exchange *exchange)
{
    struct request *request = &exchange->request;
    struct buffer *body = &request->body;
    if (!body->data || request->status)
        return;
    body->data[body->length] = '\0';
    if (request->body_length == BODY_CHUNKED &&
        fits_limit(exchange, body->length - exchange->body_rules.headroom))
        buffer_resize(body, entry_block_size(body->length + 1));
}

static enum MHD_Result queue_reply(struct connection *connection)
{
    struct exchange *exchange = &connection->exchange;
    CHECK(exchange->request.status);
    if (!exchange->response)
        return MHD_NO; // out of memory
    buffer_free(&exchange->request.body);
    if (!exchange->stream)
        budget_set(connection, exchange->request.output.capacity);
    connection_start_transfer(connection);
    return MHD_queue_response(connection->handle, exchange->request.status, exchange->response);
}

static void begin(struct connection *connection, const char *url, const char *method,
                  const char *version)
{
    const struct server_handler *handler = &connection->worker->server->handler;
    struct request *request = &connection->exchange.request;
    connection->exchange.phase = EXCHANGE_HEAD;
    request->is_on_unix_socket = connection->is_on_unix_socket;
    request->worker = connection->worker->index;
    request->started_us = clock_now_us();
    request->state = connection->state;
    connection_start_transfer(connection);
    head_read(connection, url, method, version);
    handler->begin(handler->context, request);
}

static enum MHD_Result end_head(struct connection *connection)
{
    const struct request *request = &connection->exchange.request;
    if (park_if_asked(connection))
        return MHD_YES;
    connection->exchange.phase = EXCHANGE_BODY;
    bool awaits_go_ahead = request->body_length && request->headers[HEADER_EXPECT].data;
    if (!request->status || (request->body_length <= DISCARD_MAX && !awaits_go_ahead))
        return MHD_YES;
    connection->must_linger = true;
    return queue_reply(connection);
}

// A busy worker reads all its requests before it answers any. Their look-ups then wait for memory
// together, and the replies leave in a burst, so that fewer of them must wake a sleeping client.
// The daemon calls a handler that has queued nothing again, in its next run.
static bool put_off(struct connection *connection)
{
    struct worker *worker = connection->worker;
    struct text key = connection->exchange.request.key;
    worker->completed++;
    if (worker->completed_before < BUSY_TURN)
        return false;
    if (key.data)
        cache_add_upcoming(worker->server->cache, &worker->upcoming, key);
    connection->exchange.phase = EXCHANGE_PUT_OFF;
    worker->must_run = true;
    return true;
}

enum MHD_Result exchange_handle(void *context, struct MHD_Connection *handle, const char *url,
                                const char *method, const char *version, const char *upload,
                                size_t *upload_size, void **request_context)
{
    (void)context;
    struct connection *connection =
        *request_context
            ?: MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (!connection || connection->is_dropped)
        return MHD_NO;
    struct exchange *exchange = &connection->exchange;
    if (!*request_context) {
        *request_context = connection;
        begin(connection, url, method, version);
    }
    if (exchange->phase == EXCHANGE_HEAD)
        return end_head(connection);

    if (*upload_size) {
        if (take_piece(exchange, (struct text){upload, *upload_size}))
            *upload_size = 0;
        connection_repeat_end_of_input(connection);
        park_if_asked(connection);
        return MHD_YES;
    }
    if (exchange->phase == EXCHANGE_BODY && put_off(connection))
        return MHD_YES;
    if (exchange->phase != EXCHANGE_ANSWER) {
        exchange->phase = EXCHANGE_ANSWER;
        finish_body(exchange);
        if (!exchange->request.status)
            exchange->answer(&exchange->request);
    }
    return park_if_asked(connection) ? MHD_YES : queue_reply(connection);
}

void exchange_complete(void *context, struct MHD_Connection *handle, void **request_context,
                       enum MHD_RequestTerminationCode code)
{
    (void)handle;
    (void)code;
    struct server *server = ((struct worker *)context)->server;
    struct connection *connection = *request_context;
    if (!connection)
        return;
    *request_context = NULL;
    struct exchange *exchange = &connection->exchange;
    server->handler.end(server->handler.context, &exchange->request);
    reply_retire(connection);
    cache_release(server->cache, exchange->entry);
    free(exchange->request.body.data);
    free(exchange->request.output.data);
    free(exchange->joined_lists[0].data);
    free(exchange->joined_lists[1].data);
    budget_set(connection, 0);
    *exchange = (struct exchange){0};
    connection->must_linger |= server->stopping;
    connection_rest(connection);
    connection_repeat_end_of_input(connection);
}
