// Building replies. A body is never copied: the exchange keeps it until the request has ended.
#include "api/http/worker.h"
#include "service/base/check.h"

void reply_header(struct request *request, const char *name, const char *value)
{
    struct connection *connection = connection_of(request);
    unsigned index = connection->exchange.header_count++;
    CHECK(index < REPLY_HEADERS_MAX);
    connection->headers[index].name = name;
    connection->headers[index].value = value;
}

// A stream's is not kept: it holds a large block, which no other reply would reuse.
void reply_retire(struct connection *connection)
{
    struct worker *worker = connection->worker;
    struct MHD_Response *response = connection->exchange.response;
    if (!response)
        return;
    if (!connection->exchange.stream && worker->spent_count < SPENT_REPLIES_MAX)
        worker->spent_replies[worker->spent_count++] = response;
    else
        MHD_destroy_response(response);
}

bool reply_free_retired(struct worker *worker)
{
    if (!worker->spent_count)
        return false;
    MHD_destroy_response(worker->spent_replies[--worker->spent_count]);
    return true;
}

// A reply that lacks a header could be unsafe, so without memory there is none at all.
static void finish(struct request *request, unsigned status, struct MHD_Response *response)
{
    struct connection *connection = connection_of(request);
    CHECK(!request->status);
    request->status = status;
    if (request_is_stopping(request))
        reply_header(request, MHD_HTTP_HEADER_CONNECTION, "close");
    for (unsigned i = 0; response && i < connection->exchange.header_count; i++) {
        if (MHD_add_response_header(response, connection->headers[i].name,
                                    connection->headers[i].value) != MHD_YES) {
            MHD_destroy_response(response);
            response = NULL;
        }
    }
    connection->exchange.response = response;
}

void reply(struct request *request, unsigned status, struct text body)
{
    struct connection *connection = connection_of(request);
    connection->exchange.reply_length = body.length;
    reply_free_retired(connection->worker);
    finish(request, status,
           MHD_create_response_from_buffer(body.length, (void *)body.data, MHD_RESPMEM_PERSISTENT));
}

// Neither may a browser guess another type, nor another site embed it.
static void label(struct request *request, const char *content_type, const char *cache_control)
{
    reply_header(request, "Content-Type", content_type);
    reply_header(request, "Cache-Control", cache_control);
    reply_header(request, "X-Content-Type-Options", "nosniff");
    reply_header(request, "Cross-Origin-Resource-Policy", "same-origin");
}

void reply_output(struct request *request, unsigned status, const char *content_type)
{
    // A write has happened by now, and a 503 would tell the client to repeat it.
    if (request->output.failure && status < MHD_HTTP_BAD_REQUEST &&
        request->method <= METHOD_HEAD) {
        reply_out_of_memory(request);
    } else if (request->output.failure) {
        finish(request, status, NULL);
    } else {
        label(request, content_type, "no-store");
        reply(request, status, buffer_text(&request->output));
    }
}

void reply_entry(struct request *request, unsigned status, struct entry *entry)
{
    struct labels labels = entry_labels(entry);
    label(request,
          labels.content_type.length ? labels.content_type.data : "application/octet-stream",
          "no-cache");
    if (labels.content_encoding.length)
        reply_header(request, "Content-Encoding", labels.content_encoding.data);
    // Whatever its type, a stored value runs no script and has no origin.
    reply_header(request, "Content-Security-Policy", "sandbox");
    connection_of(request)->exchange.entry = entry;
    reply(request, status, entry_value(entry));
}

void stream_step(struct connection *connection, request_step *step)
{
    struct exchange *exchange = &connection->exchange;
    struct buffer *output = &exchange->request.output;
    exchange->output_sent = output->length = 0;
    step(&exchange->request);
    if (output->failure)
        exchange->wait.next = NULL;
    // Ending early is safe: the client resumes from the last whole event that it has.
    exchange->stream_has_ended = output->failure || (!output->length && !exchange->wait.next);
    if (output->failure || !output->length)
        buffer_free(output);
    budget_set(connection, output->capacity);
}

// The daemon would free a connection that a reader ends only once it is the oldest, so a kept-alive
// client could pin any number. One with a timeout of its own is looked at in the next run.
static ssize_t end_stream(struct connection *connection, ssize_t how)
{
    MHD_set_connection_option(connection->handle, MHD_CONNECTION_OPTION_TIMEOUT, 1U);
    connection->worker->must_run = true;
    return how;
}

static ssize_t read_stream(void *context, uint64_t position, char *out, size_t room)
{
    (void)position;
    struct connection *connection = context;
    struct exchange *exchange = &connection->exchange;
    const struct buffer *output = &exchange->request.output;
    if (connection->is_dropped)
        return end_stream(connection, MHD_CONTENT_READER_END_WITH_ERROR);
    if (exchange->output_sent == output->length && !exchange->stream_has_ended)
        stream_step(connection, exchange->stream);
    if (exchange->stream_has_ended)
        return end_stream(connection, MHD_CONTENT_READER_END_OF_STREAM);
    if (park_if_asked(connection))
        return 0;

    size_t length = MIN(room, output->length - exchange->output_sent);
    memcpy(out, output->data + exchange->output_sent, length);
    exchange->output_sent += length;
    if (connection->is_on_unix_socket)
        exchange->bytes_moved += length;
    return (ssize_t)length;
}

void reply_stream(struct request *request, const char *content_type, request_step *more)
{
    struct connection *connection = connection_of(request);
    if (request->output.failure) {
        reply_out_of_memory(request);
        return;
    }
    label(request, content_type, "no-store");
    reply_header(request, "X-Accel-Buffering", "no"); // or nginx holds events back
    connection->exchange.stream = more;
    struct MHD_Response *response = MHD_create_response_from_callback(
        MHD_SIZE_UNKNOWN, STREAM_BLOCK_BYTES, read_stream, connection, NULL);
    // Closing the connection ends it, since a chunk could be no larger than the connection's pool.
    if (response)
        MHD_set_response_options(response, MHD_RF_HTTP_1_0_COMPATIBLE_STRICT, MHD_RO_END);
    finish(request, MHD_HTTP_OK, response);
}
