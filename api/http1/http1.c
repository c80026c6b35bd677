// A daemon presents a request as a call for its first line, one for its head, one for each piece of
// its body, and a last one that it repeats until it gets a reply. Only a reply queued in the last
// call keeps the connection open, and none can be queued between the pieces.
#include "api/http1/http1.h"

#include <stdlib.h>

#include "api/http1/quirks.h"
#include "api/http1/response.h"
#include "api/server/flow.h"

// A refused body up to this size is read and discarded, to keep the connection.
#define DISCARD_MAX (256 * KIB)
// From this many requests in one run, they are put off and answered together.
#define BUSY_BURST 4

static void *read_line(void *daemon, const char *target, struct MHD_Connection *handle)
{
    struct client *client =
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    struct exchanges *exchanges = ((struct daemon *)daemon)->home->exchanges;
    client->stage = STAGE_LINE;
    client->exchange = exchange_open(exchanges, client->connection);
    if (client->exchange)
        head_set_target(&client->exchange->head, &client->exchange->request, text_of(target ?: ""));
    return client;
}

static void read_head(struct client *client, const char *method, const char *version)
{
    struct exchange *exchange = client->exchange;
    client->stage = STAGE_HEAD;
    client->is_http_1_0 = strcmp(version, MHD_HTTP_VERSION_1_0) == 0;
    head_set_method(&exchange->head, &exchange->request, text_of(method));
    quirks_read_headers(client->handle, exchange);
    if (client->is_http_1_0 && exchange->request.headers[HEADER_TRANSFER_ENCODING].data)
        exchange->head.bad_framing = "HTTP/1.0 has no Transfer-Encoding";
    flow_begin(exchange, !client->is_http_1_0);
}

static enum MHD_Result queue_reply(struct client *client)
{
    client->stage = STAGE_QUEUED;
    return client->response ? MHD_queue_response(client->handle, client->exchange->request.status,
                                                 client->response)
                            : MHD_NO;
}

static enum MHD_Result end_head(struct client *client)
{
    const struct request *request = &client->exchange->request;
    if (client->exchange->parked.kind) {
        client_suspend(client);
        return MHD_YES;
    }
    client->stage = STAGE_BODY;
    bool awaits_go_ahead = request->body_length && request->headers[HEADER_EXPECT].data;
    if (!request->status || (request->body_length <= DISCARD_MAX && !awaits_go_ahead))
        return MHD_YES;
    client->must_linger = true;
    return queue_reply(client);
}

static enum MHD_Result read_piece(struct client *client, const char *bytes, size_t *length)
{
    if (flow_take(client->exchange, (struct text){bytes, *length}))
        *length = 0;
    else
        client_suspend(client);
    quirks_repeat_end_of_input(client->connection);
    return MHD_YES;
}

static enum MHD_Result end_request(struct client *client)
{
    struct exchange *exchange = client->exchange;
    struct daemons *daemons = client->daemon->home;
    bool is_repeat = client->stage == STAGE_WHOLE;
    client->stage = STAGE_WHOLE;
    if (!is_repeat) {
        daemons->burst++;
        (daemons->burst_before < BUSY_BURST ? flow_answer : flow_answer_later)(exchange);
    }
    if (exchange->is_deserted)
        return MHD_NO;
    if (!exchange->parked.kind) {
        client->daemon->has_late_reply |= is_repeat;
        return queue_reply(client);
    }
    (exchange->parked.kind == PARKED_FOR_OTHERS ? client_suspend : client_doze)(client);
    return MHD_YES;
}

static enum MHD_Result handle_request(void *daemon, struct MHD_Connection *handle, const char *url,
                                      const char *method, const char *version, const char *upload,
                                      size_t *upload_size, void **request_context)
{
    (void)daemon;
    (void)handle;
    (void)url;
    struct client *client = *request_context;
    if (!client->exchange || client->connection->is_dropped)
        return MHD_NO;
    client->daemon->has_progressed |= client->rest != CLIENT_DOZING;
    if (client->stage == STAGE_LINE)
        read_head(client, method, version);
    if (client->stage == STAGE_HEAD)
        return end_head(client);
    return *upload_size ? read_piece(client, upload, upload_size) : end_request(client);
}

static void complete_request(void *daemon, struct MHD_Connection *handle, void **request_context,
                             enum MHD_RequestTerminationCode code)
{
    (void)handle;
    (void)code;
    struct client *client = *request_context;
    if (!client || !client->exchange)
        return;
    *request_context = NULL;
    ((struct daemon *)daemon)->has_progressed = true;
    if (client->rest == CLIENT_DOZING)
        client_wake(client);
    client->must_linger |= request_is_stopping(&client->exchange->request);
    if (client->response)
        MHD_destroy_response(client->response);
    client->response = NULL;
    exchange_close(client->exchange);
    client->exchange = NULL;
    quirks_repeat_end_of_input(client->connection);
}

static void *open_instance(struct exchanges *exchanges)
{
    static const struct daemon_callbacks callbacks = {read_line, handle_request, complete_request,
                                                      client_announce, clients_follow_run};
    struct daemons *daemons = malloc(sizeof *daemons);
    if (daemons && daemons_open(daemons, exchanges, &callbacks))
        return daemons;
    free(daemons);
    return NULL;
}

static void close_instance(void *daemons)
{
    daemons_close(daemons);
    free(daemons);
}

static void serve(void *daemons)
{
    daemons_run(daemons);
}

static bool is_busy(const void *daemons)
{
    return !list_is_empty(&((const struct daemons *)daemons)->due);
}

static void adopt(void *daemons, struct connection *connection)
{
    client_adopt(daemons, connection);
}

static void go_on(struct exchange *exchange)
{
    client_wake(client_of(exchange));
}

static void cancel(struct exchange *exchange)
{
    connection_reset(exchange->connection);
}

const struct transport http1_transport = {
    .connection_bytes = CONNECTION_POOL_BYTES + KIB,
    .open = open_instance,
    .close = close_instance,
    .serve = serve,
    .is_busy = is_busy,
    .adopt = adopt,
    .drop = client_drop,
    .reply = response_create,
    .go_on = go_on,
    .cancel = cancel,
    .measure = quirks_measure_reply,
};
