#include "api/http1/response.h"

#include "api/http1/quirks.h"
#include "api/server/flow.h"

// A chunked stream is read straight into the connection's pool, and has no use for a block.
#define UNUSED_BLOCK_BYTES 16

static ssize_t close_stream(struct client *client, ssize_t how)
{
    quirks_hasten_cleanup(client->handle);
    daemon_wake(client->daemon);
    return how;
}

static ssize_t read_stream(void *context, uint64_t position, char *out, size_t room)
{
    (void)position;
    struct client *client = context;
    struct exchange *exchange = client->exchange;
    client->daemon->has_progressed = true;
    struct text ready = exchange->is_deserted ? TEXT("") : flow_peek_stream(exchange);
    if (exchange->is_deserted)
        return close_stream(client, MHD_CONTENT_READER_END_WITH_ERROR);
    if (exchange->reply.has_ended)
        return client->is_http_1_0 ? close_stream(client, MHD_CONTENT_READER_END_OF_STREAM)
                                   : MHD_CONTENT_READER_END_OF_STREAM;
    if (exchange->parked.kind) {
        client_suspend(client);
        return 0;
    }
    ready.length = MIN(ready.length, room);
    text_copy(out, ready);
    flow_consume_stream(exchange, ready.length);
    if (client->connection->is_on_unix_socket)
        exchange->pace.sent += ready.length;
    return (ssize_t)ready.length;
}

static struct MHD_Response *create_bare(struct client *client)
{
    struct text body = client->exchange->reply.body;
    if (!client->exchange->reply.more)
        return MHD_create_response_from_buffer(body.length, (void *)body.data,
                                               MHD_RESPMEM_PERSISTENT);
    size_t block = client->is_http_1_0 ? STREAM_BLOCK_BYTES / 2 : UNUSED_BLOCK_BYTES;
    return MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, block, read_stream, client, NULL);
}

static bool add_headers(struct MHD_Response *response, const struct exchange *exchange)
{
    for (unsigned i = 0; i < exchange->reply.header_count; i++) {
        const struct reply_header *header = &exchange->reply_headers[i];
        if (!MHD_add_response_header(response, header->name, header->value))
            return false;
    }
    return !request_is_stopping(&exchange->request) ||
           MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
}

// A reply that lacks a header could be unsafe, so without memory there is none at all.
void response_create(struct exchange *exchange)
{
    struct client *client = client_of(exchange);
    client->response = create_bare(client);
    if (client->response && !add_headers(client->response, exchange)) {
        MHD_destroy_response(client->response);
        client->response = NULL;
    }
}
