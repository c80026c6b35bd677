// It is a transport of its own, driven by the connection's watch alone.
#include "api/http1/bulk.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "api/http1/fields.h"
#include "api/http1/quirks.h"
#include "api/server/flow.h"

#define WORTHWHILE_BYTES (96 * KIB)
#define READ_BYTES_MAX (512 * KIB)

struct bulk {
    struct exchange *exchange;
    const struct transport *origin;
    void *instance;
    struct buffer head; // of the reply
    size_t sent;        // of the head and the body
    bool closes;
};

static size_t bytes_to_come(const struct request *request)
{
    return request->body_length - request->body.length;
}

bool bulk_is_worthwhile(const struct exchange *exchange)
{
    const struct request *request = &exchange->request;
    return request->body.data && request->body_length != BODY_UNSIZED &&
           bytes_to_come(request) >= WORTHWHILE_BYTES;
}

// Unless the reply has been sent, the connection is of no more use.
static void finish(struct connection *connection, bool has_sent_reply)
{
    struct bulk bulk = *(struct bulk *)connection->carrier;
    free(connection->carrier);
    buffer_free(&bulk.head);
    exchange_close(bulk.exchange);
    if (!has_sent_reply || bulk.closes) {
        connection_linger(connection, connection->watch.fd);
        return;
    }
    connection->transport = bulk.origin;
    bulk.origin->adopt(bulk.instance, connection);
}

static void serve(struct watch *watch, uint32_t events);

// Changing the events of a watch takes no memory, so it does not fail.
static void await(struct connection *connection, uint32_t events)
{
    connection_watch(connection, serve, events);
}

static void send_reply(struct connection *connection)
{
    struct bulk *bulk = connection->carrier;
    struct text head = buffer_text(&bulk->head), body = exchange_reply_bytes(bulk->exchange);
    size_t of_head = MIN(bulk->sent, head.length), of_body = bulk->sent - of_head;
    struct iovec parts[] = {{(char *)head.data + of_head, head.length - of_head},
                            {(char *)body.data + of_body, body.length - of_body}};
    ssize_t length = writev(connection->watch.fd, parts, COUNT_OF(parts));
    bulk->sent += (size_t)MAX(length, 0);
    if (length < 0 && errno != EAGAIN)
        finish(connection, false);
    else if (bulk->sent == head.length + body.length)
        finish(connection, true);
    else
        await(connection, EPOLLOUT);
}

// False if the client has left.
static bool receive_body(struct connection *connection, struct exchange *exchange)
{
    struct request *request = &exchange->request;
    ssize_t length = recv(connection->watch.fd, request->body.data + request->body.length,
                          MIN(bytes_to_come(request), READ_BYTES_MAX), 0);
    if (length <= 0)
        return length < 0 && errno == EAGAIN;
    flow_take_in_place(exchange, (size_t)length);
    if (bytes_to_come(request))
        return true;
    flow_answer(exchange);
    if (exchange->parked.kind && !connection->is_dropped)
        await(connection, EPOLLRDHUP | EPOLLONESHOT);
    return true;
}

static void serve(struct watch *watch, uint32_t events)
{
    struct connection *connection = CONTAINER_OF(watch, struct connection, watch);
    struct exchange *exchange = ((struct bulk *)connection->carrier)->exchange;
    connection->peer_has_closed |= (events & EPOLLRDHUP) != 0;
    bool is_gone = !connection->is_dropped && exchange->phase == PHASE_BODY &&
                   !receive_body(connection, exchange);
    if (is_gone || connection->is_dropped ||
        (connection->peer_has_closed && exchange->parked.kind == PARKED_FOR_OTHERS))
        finish(connection, false);
    else if (exchange->request.status)
        send_reply(connection);
}

static void drop(struct connection *connection)
{
    exchange_desert(((struct bulk *)connection->carrier)->exchange);
    shutdown(connection->watch.fd, SHUT_RDWR);
    await(connection, EPOLLOUT);
}

static void cancel(struct exchange *exchange)
{
    connection_reset(exchange->connection);
}

// No route answers an upload with a stream.
static void prepare_reply(struct exchange *exchange)
{
    struct bulk *bulk = exchange->connection->carrier;
    char preamble[FIELDS_PREAMBLE_MAX];
    bulk->closes = request_is_stopping(&exchange->request);
    buffer_append(&bulk->head, fields_preamble(preamble, exchange, bulk->closes));
    fields_append(&bulk->head, exchange);
    buffer_append(&bulk->head, TEXT("\r\n"));
    if (bulk->head.failure || exchange->reply.more)
        cancel(exchange);
}

static void go_on(struct exchange *exchange)
{
    await(exchange->connection, EPOLLOUT);
}

void bulk_adopt(struct exchange *exchange, int fd, void *instance)
{
    static const struct transport transport = {.drop = drop,
                                               .reply = prepare_reply,
                                               .go_on = go_on,
                                               .cancel = cancel,
                                               .measure = quirks_measure_reply};
    struct connection *connection = exchange->connection;
    struct bulk *bulk = malloc(sizeof *bulk);
    connection_move(connection, fd);
    if (bulk) {
        *bulk = (struct bulk){exchange, connection->transport, .instance = instance};
        connection->transport = &transport;
        connection->carrier = bulk;
        // The reply's room is taken now, while a failure still changes nothing.
        if (!buffer_room(&bulk->head, KIB) || !connection_watch(connection, serve, EPOLLIN))
            finish(connection, false);
        return;
    }
    exchange_close(exchange);
    connection_linger(connection, fd);
}
