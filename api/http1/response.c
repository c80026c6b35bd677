#include "api/http1/response.h"

#include <errno.h>

#include "api/http1/fields.h"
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

static struct buffer *clear_fields(const struct client *client)
{
    struct buffer *fields = &client->daemon->home->fields;
    fields->length = 0;
    fields->failure = BUFFER_OK;
    return fields;
}

// The last resort, which takes no memory: one try, and then the connection closes. The request may
// have changed something, and a reply to a write is short enough for that.
static void send_unaided(struct client *client, const struct buffer *fields)
{
    const struct exchange *exchange = client->exchange;
    if (fields->failure || exchange->reply.more)
        return;
    char preamble[FIELDS_PREAMBLE_MAX];
    struct text parts[] = {fields_preamble(preamble, exchange, true), buffer_text(fields),
                           TEXT("\r\n"), exchange_reply_bytes(exchange)};
    client->must_linger = true;
    for (struct text *part = parts; part < parts + COUNT_OF(parts); part++) {
        for (ssize_t sent; part->length; *part = text_skip(*part, (size_t)sent)) {
            sent = client->tls ? gnutls_record_send(client->tls, part->data, part->length)
                               : send(client->connection->watch.fd, part->data, part->length, 0);
            if (sent <= 0)
                return;
        }
    }
}

void response_create(struct exchange *exchange)
{
    struct client *client = client_of(exchange);
    struct buffer *fields = clear_fields(client);
    errno = 0;
    fields_append(fields, exchange);
    struct MHD_Response *response = fields->failure ? NULL : create_bare(client);
    if (response && quirks_add_headers(response, fields, exchange->reply.header_count) &&
        (!request_is_stopping(&exchange->request) ||
         MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close"))) {
        client->response = response;
        return;
    }
    bool is_unsafe = errno != ENOMEM; // a value holds a line end
    if (response)
        MHD_destroy_response(response);
    fields_append(clear_fields(client), exchange);
    if (client->stage == STAGE_WHOLE && !is_unsafe)
        send_unaided(client, fields);
}

void response_rescue(struct client *client)
{
    struct buffer *fields = clear_fields(client);
    quirks_recall_headers(client->response, fields);
    send_unaided(client, fields);
}
