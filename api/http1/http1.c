// A daemon presents a request as a call for its first line, one for its head, one for each piece of
// its body, and a last one that it repeats until it gets a reply. Only a reply queued in the last
// call keeps the connection open, and none can be queued between the pieces.
#include "api/http1/http1.h"

#include <stdlib.h>

#include "api/http1/bulk.h"
#include "api/http1/quirks.h"
#include "api/http1/response.h"
#include "api/server/flow.h"

// From this many requests in one run, they are put off and answered together.
#define BUSY_BURST 4

static void *read_line(void *daemon, const char *target, struct MHD_Connection *handle)
{
    struct client *client =
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    struct exchanges *exchanges = ((struct daemon *)daemon)->home->exchanges;
    client->stage = STAGE_LINE;
    client->has_spoken = true;
    client->target_length = text_of(target).length;
    quirks_hide_cookies(handle);
    client->exchange = exchange_open(exchanges, client->connection);
    if (client->exchange)
        head_set_target(&client->exchange->head, &client->exchange->request,
                        (struct text){target ?: "", client->target_length});
    return client;
}

static void read_head(struct client *client, struct request_line line)
{
    struct exchange *exchange = client->exchange;
    client->stage = STAGE_HEAD;
    client->is_http_1_0 = strcmp(line.version, MHD_HTTP_VERSION_1_0) == 0;
    head_set_method(&exchange->head, &exchange->request, text_of(line.method));
    quirks_read_headers(client->handle, line, exchange);
    if (client->is_http_1_0 && exchange->request.headers[HEADER_TRANSFER_ENCODING].data)
        exchange->head.bad_framing = "HTTP/1.0 has no Transfer-Encoding";
    flow_begin(exchange, !client->is_http_1_0);
}

static enum MHD_Result queue_reply(struct client *client)
{
    client->stage = STAGE_QUEUED;
    client->queued_in_run = client->daemon->runs;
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
    if (!request->status || flow_refusal_can_wait(client->exchange))
        return MHD_YES;
    client->must_linger = true;
    return queue_reply(client);
}

// While the body is unfinished, the daemon cannot hold any of a later request.
static bool may_leave(const struct client *client)
{
    const char *wish =
        MHD_lookup_connection_value(client->handle, MHD_HEADER_KIND, MHD_HTTP_HEADER_CONNECTION);
    return !client->tls && !client->is_http_1_0 && (!wish || strcasecmp(wish, "keep-alive") == 0);
}

static enum MHD_Result read_piece(struct client *client, const char *bytes, size_t *length)
{
    if (flow_take(client->exchange, (struct text){bytes, *length}))
        *length = 0;
    else
        client_suspend(client);
    if (!*length && bulk_is_worthwhile(client->exchange) && may_leave(client) &&
        client_keep_socket(client)) {
        client->stage = STAGE_LEAVING;
        return MHD_NO;
    }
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
    struct client *client = *request_context;
    if (!client->exchange || client->connection->is_dropped)
        return MHD_NO;
    client->daemon->has_progressed |= client->rest != CLIENT_DOZING;
    if (client->stage == STAGE_LINE)
        read_head(client, (struct request_line){method, url, version, client->target_length});
    if (client->stage == STAGE_HEAD)
        return end_head(client);
    return *upload_size ? read_piece(client, upload, upload_size) : end_request(client);
}

static void complete_request(void *daemon, struct MHD_Connection *handle, void **request_context,
                             enum MHD_RequestTerminationCode code)
{
    (void)handle;
    struct client *client = *request_context;
    *request_context = NULL;
    if (!client || !client->exchange || client->stage == STAGE_LEAVING)
        return;
    ((struct daemon *)daemon)->has_progressed = true;
    if (client->rest == CLIENT_DOZING)
        client_wake(client);
    client->must_linger |= request_is_stopping(&client->exchange->request);
    // Trailers, or requests sent ahead, can take the pool's room for the reply's head. Any other
    // failure that comes this soon is the socket's, and then nothing more can be sent anyway.
    if (code == MHD_REQUEST_TERMINATED_WITH_ERROR && client->response &&
        client->stage == STAGE_QUEUED && client->queued_in_run == client->daemon->runs)
        response_rescue(client);
    if (client->response)
        MHD_destroy_response(client->response);
    client->response = NULL;
    exchange_close(client->exchange);
    client->exchange = NULL;
    quirks_repeat_end_of_input(client->connection);
}

static void close_instance(void *daemons)
{
    daemons_close(daemons);
    free(daemons);
}

static void *open_instance(struct exchanges *exchanges)
{
    static const struct daemon_callbacks callbacks = {read_line, handle_request, complete_request,
                                                      client_announce, clients_follow_run};
    struct daemons *daemons = malloc(sizeof *daemons);
    if (!daemons || daemons_open(daemons, exchanges, &callbacks))
        return daemons;
    close_instance(daemons);
    return NULL;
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
