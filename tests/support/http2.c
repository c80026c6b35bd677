#include "tests/support/http2.h"

#include <errno.h>
#include <nghttp2/nghttp2.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "tests/support/support.h"

#define SOCKETS_MAX 65536
#define FIELDS_MAX 4096

struct bytes {
    char *data; // with a NUL after it
    size_t length, taken;
};

struct call {
    int32_t id;
    struct bytes upload, head, body;
    bool has_whole_upload, has_head, is_over;
    long reset_code;
};

struct client {
    int socket;
    nghttp2_session *session;
    struct call **calls;
    size_t count, current;
    bool is_closed, is_garbled;
    long goaway_code;

    // The request that the test is writing.
    struct bytes line;
    enum {
        IN_HEAD,
        IN_BODY,
        IN_CHUNK_LINE,
        IN_CHUNK,
        IN_TRAILER,
    } place;
    size_t left; // of the body or the chunk
};

// Each socket is used by one thread at a time.
static _Atomic(struct client *) clients[SOCKETS_MAX];

static void append(struct bytes *bytes, const void *data, size_t length)
{
    bytes->data = realloc(bytes->data, bytes->length + length + 1);
    CHECK(bytes->data, "out of memory");
    *(char *)mempcpy(bytes->data + bytes->length, data, length) = '\0';
    bytes->length += length;
}

static size_t take(struct bytes *bytes, void *out, size_t room)
{
    size_t length = MIN(room, bytes->length - bytes->taken);
    if (length)
        memcpy(out, bytes->data + bytes->taken, length);
    bytes->taken += length;
    if (bytes->taken == bytes->length)
        bytes->taken = bytes->length = 0;
    return length;
}

static struct call *call_of(struct client *client, int32_t id)
{
    return client->calls[id / 2];
}

static ssize_t on_send(nghttp2_session *session UNUSED, const uint8_t *data, size_t length,
                       int flags UNUSED, void *context)
{
    ssize_t sent = send(((struct client *)context)->socket, data, length, MSG_DONTWAIT);
    return sent >= 0         ? sent
           : errno == EAGAIN ? NGHTTP2_ERR_WOULDBLOCK
                             : NGHTTP2_ERR_CALLBACK_FAILURE;
}

static ssize_t on_upload(nghttp2_session *session UNUSED, int32_t id, uint8_t *out, size_t room,
                         uint32_t *flags, nghttp2_data_source *source UNUSED, void *client)
{
    struct call *call = call_of(client, id);
    size_t length = take(&call->upload, out, room);
    if (call->has_whole_upload && !call->upload.length)
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    return length || *flags ? (ssize_t)length : NGHTTP2_ERR_DEFERRED;
}

static int on_header(nghttp2_session *session UNUSED, const nghttp2_frame *frame,
                     const uint8_t *name, size_t name_length UNUSED, const uint8_t *value,
                     size_t value_length UNUSED, uint8_t flags UNUSED, void *client)
{
    const char *line = *name == ':' ? text("HTTP/1.1 %s\r\n", (const char *)value)
                                    : text("%s: %s\r\n", (const char *)name, (const char *)value);
    append(&call_of(client, frame->hd.stream_id)->head, line, strlen(line));
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags UNUSED, int32_t id, const uint8_t *data,
                   size_t length, void *client)
{
    append(&call_of(client, id)->body, data, length);
    return nghttp2_session_consume_connection(session, length);
}

static int on_frame(nghttp2_session *session UNUSED, const nghttp2_frame *frame, void *context)
{
    struct client *client = context;
    if (frame->hd.type == NGHTTP2_GOAWAY)
        client->goaway_code = frame->goaway.error_code;
    if (!frame->hd.stream_id)
        return 0;
    struct call *call = call_of(client, frame->hd.stream_id);
    const char *end = client->goaway_code < 0 ? "\r\n" : "Connection: close\r\n\r\n";
    if (frame->hd.type == NGHTTP2_HEADERS)
        append(&call->head, end, strlen(end));
    if (frame->hd.type == NGHTTP2_RST_STREAM)
        call->reset_code = frame->rst_stream.error_code;
    if (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA)
        call->is_over |= frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    return 0;
}

static int on_close(nghttp2_session *session UNUSED, int32_t id, uint32_t code, void *client)
{
    if (code)
        call_of(client, id)->reset_code = code;
    return 0;
}

static void start_session(struct client *client)
{
    nghttp2_session_callbacks *callbacks;
    nghttp2_option *options;
    CHECK(!nghttp2_session_callbacks_new(&callbacks) && !nghttp2_option_new(&options), "no memory");
    nghttp2_session_callbacks_set_send_callback(callbacks, on_send);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    nghttp2_option_set_no_auto_window_update(options, true);
    nghttp2_option_set_max_send_header_block_length(options, MIB);
    CHECK(!nghttp2_session_client_new2(&client->session, callbacks, client, options), "no memory");
    nghttp2_submit_settings(client->session, 0, NULL, 0);
    nghttp2_session_set_local_window_size(client->session, 0, 0, 1 << 30);
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_option_del(options);
}

static void forget(int socket)
{
    struct client *client = clients[socket];
    if (!client)
        return;
    clients[socket] = NULL;
    nghttp2_session_del(client->session);
    for (size_t i = 0; i < client->count; i++) {
        free(client->calls[i]->upload.data);
        free(client->calls[i]->head.data);
        free(client->calls[i]->body.data);
        free(client->calls[i]);
    }
    free(client->calls);
    free(client->line.data);
    free(client);
}

void http2_enrol(int socket, bool speaks_http2)
{
    CHECK(socket < SOCKETS_MAX, "too many sockets");
    forget(socket);
    if (!speaks_http2)
        return;
    struct client *client = malloc(sizeof *client);
    CHECK(client, "out of memory");
    *client = (struct client){.socket = socket, .goaway_code = -1};
    start_session(client);
    clients[socket] = client;
}

bool http2_is_spoken(int socket)
{
    return socket >= 0 && clients[socket];
}

void http2_forget_all(void)
{
    for (int socket = 0; socket < SOCKETS_MAX; socket++)
        forget(socket);
}

// Sends what it can, waits that long at most for anything to come, and takes it in.
static void pump(struct client *client, int milliseconds)
{
    bool can_send = !client->is_garbled && nghttp2_session_send(client->session) == 0;
    short events = can_send && nghttp2_session_want_write(client->session) ? POLLOUT : 0;
    poll(&(struct pollfd){client->socket, POLLIN | events, 0}, 1, milliseconds);
    uint8_t bytes[32 * KIB];
    ssize_t length;
    while ((length = recv(client->socket, bytes, sizeof bytes, MSG_DONTWAIT)) > 0)
        CHECK(nghttp2_session_mem_recv(client->session, bytes, (size_t)length) == length,
              "the server broke the rules of HTTP/2");
    client->is_closed |= length == 0 || errno != EAGAIN;
    if (can_send)
        nghttp2_session_send(client->session);
}

static bool pump_until(struct client *client, bool (*holds)(struct client *), int milliseconds)
{
    double give_up_at = now_ms() + milliseconds;
    for (pump(client, 0); !holds(client) && !client->is_closed && now_ms() < give_up_at;)
        pump(client, (int)(give_up_at - now_ms()) + 1);
    return holds(client) || client->is_closed;
}

static nghttp2_nv field(const char *name, const char *value)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), 0};
}

static void submit(struct client *client, char *head)
{
    nghttp2_nv *fields = scratch_alloc(FIELDS_MAX * sizeof *fields);
    fields[0] = field(":method", strsep(&head, " "));
    fields[1] = field(":path", strsep(&head, " "));
    fields[2] = field(":scheme", "http");
    size_t count = 3;
    bool is_chunked = false;
    client->left = 0;
    for (strsep(&head, "\n"); *head != '\r'; head++) {
        const char *name = strsep(&head, ":"), *value = strsep(&head, "\r");
        value += *value == ' ';
        if (strcasecmp(name, "Content-Length") == 0)
            client->left = strtoul(value, NULL, 10);
        if (count == 3 && strcmp(name, "Host") == 0)
            name = ":authority";
        if (strcasecmp(name, "Transfer-Encoding") == 0)
            is_chunked = true;
        else
            fields[count++] = field(name, value);
    }
    client->place = is_chunked ? IN_CHUNK_LINE : client->left ? IN_BODY : IN_HEAD;
    nghttp2_data_provider upload = {.read_callback = on_upload};
    struct call *call = calloc(1, sizeof *call);
    client->calls = reallocarray(client->calls, client->count + 1, sizeof(struct call *));
    CHECK(call && client->calls, "out of memory");
    client->calls[client->count++] = call;
    call->reset_code = -1;
    call->id = nghttp2_submit_request(client->session, NULL, fields, count,
                                      client->place == IN_HEAD ? NULL : &upload, NULL);
}

// Each of these returns how many of the bytes it has used.
static size_t write_piece(struct client *client, const char *bytes, size_t size)
{
    struct call *call = client->calls[client->count - 1];
    size = MIN(size, client->left);
    append(&call->upload, bytes, size);
    client->left -= size;
    call->has_whole_upload = !client->left && client->place == IN_BODY;
    if (!client->left)
        client->place = client->place == IN_BODY ? IN_HEAD : IN_CHUNK_LINE;
    nghttp2_session_resume_data(client->session, call->id);
    return size;
}

static size_t write_line(struct client *client, const char *bytes, size_t size)
{
    const char *end = memchr(bytes, '\n', size);
    size = end ? (size_t)(end + 1 - bytes) : size;
    append(&client->line, bytes, size);
    char *line = client->line.data;
    if (!end || (client->place == IN_HEAD && strcmp(line + client->line.length - 3, "\n\r\n") != 0))
        return size;
    client->line.length = 0;
    if (client->place == IN_HEAD) {
        submit(client, line);
    } else if (client->place == IN_TRAILER) {
        client->place = IN_BODY;
        write_piece(client, "", 0);
    } else if (*line != '\r') {
        client->left = strtoul(line, NULL, 16);
        client->place = client->left ? IN_CHUNK : IN_TRAILER;
    }
    return size;
}

// For a head that the test leaves unfinished: a HEADERS frame that stops inside a long value.
static void garble(struct client *client)
{
    static const char start[] = "\x00\x40\x00\x01\x04\x00\x0f\xff\xff\x00\x01x\x7f\x81\x7e";
    pump(client, 0);
    client->is_garbled = true;
    send(client->socket, start, sizeof start - 1, 0);
}

static bool has_sent_all(struct client *client)
{
    const struct call *last = client->count ? client->calls[client->count - 1] : NULL;
    return (!last || !last->upload.length || last->reset_code >= 0) &&
           !nghttp2_session_want_write(client->session);
}

size_t http2_write(int socket, const char *bytes, size_t size, bool waits)
{
    struct client *client = clients[socket];
    if (client->is_garbled) {
        ssize_t sent = send(socket, bytes, size, MSG_DONTWAIT);
        return (size_t)MAX(sent, 0);
    }
    if (!waits && !pump_until(client, has_sent_all, 0))
        return 0;
    for (size_t done = 0; done < size;) {
        bool is_piece = client->place == IN_BODY || client->place == IN_CHUNK;
        done += (is_piece ? write_piece : write_line)(client, bytes + done, size - done);
    }
    if (client->place == IN_HEAD && client->line.length)
        garble(client);
    else
        pump_until(client, has_sent_all, waits ? PATIENCE_MS : 0);
    const struct call *last = client->count ? client->calls[client->count - 1] : NULL;
    bool is_lost = last && last->upload.length && (client->is_closed || last->reset_code >= 0);
    return is_lost ? 0 : size;
}

static struct call *current_call(struct client *client)
{
    for (; client->current < client->count; client->current++) {
        struct call *call = client->calls[client->current];
        if (!call->has_head || !call->is_over || call->body.length)
            return call;
    }
    return NULL;
}

static bool is_reset(struct client *client)
{
    const struct call *call = current_call(client);
    return call && call->reset_code >= 0;
}

static bool has_news(struct client *client)
{
    const struct call *call = current_call(client);
    return call && (call->body.length || call->reset_code >= 0 ||
                    (call->head.length && strstr(call->head.data + call->head.taken, "\r\n\r\n")));
}

const char *http2_read_head(int socket)
{
    struct client *client = clients[socket];
    pump_until(client, has_news, PATIENCE_MS);
    struct call *call = current_call(client);
    const char *start = call && call->head.length ? call->head.data + call->head.taken : NULL;
    const char *end = start ? strstr(start, "\r\n\r\n") : NULL;
    if (!end)
        return "";
    char *head = scratch_alloc((size_t)(end + 4 - start));
    take(&call->head, head, (size_t)(end + 4 - start));
    call->has_head = strncmp(head, "HTTP/1.1 1", 10) != 0;
    return head;
}

size_t http2_read_body(int socket, char *out, size_t size)
{
    struct client *client = clients[socket];
    struct call *call = client->calls[client->current];
    size_t done = 0;
    for (double give_up_at = now_ms() + PATIENCE_MS; now_ms() < give_up_at; pump(client, 100)) {
        size_t length = take(&call->body, out + done, size - done);
        done += length;
        nghttp2_session_consume_stream(client->session, call->id, length);
        if (done == size || call->is_over || call->reset_code >= 0 || client->is_closed)
            break;
    }
    return done;
}

bool http2_is_readable(int socket, int milliseconds)
{
    return pump_until(clients[socket], has_news, milliseconds);
}

bool http2_is_cut_off(int socket, int milliseconds)
{
    return pump_until(clients[socket], is_reset, milliseconds);
}

void http2_turn_to(int socket, size_t request)
{
    clients[socket]->current = request;
}

void http2_cancel(int socket, size_t request)
{
    struct client *client = clients[socket];
    nghttp2_submit_rst_stream(client->session, 0, client->calls[request]->id, NGHTTP2_CANCEL);
    pump(client, 0);
}

long http2_reset_code(int socket, size_t request)
{
    pump(clients[socket], 0);
    return clients[socket]->calls[request]->reset_code;
}

long http2_goaway_code(int socket)
{
    pump(clients[socket], 0);
    return clients[socket]->goaway_code;
}
