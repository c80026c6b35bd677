#include "api/http1/quirks.h"

#include <linux/tcp.h>

// What the pool takes for a header, a parameter or a cookie.
#define RECORD_BYTES 64
// For a reply's head, apart from what it echoes of the request.
#define REPLY_HEAD_BYTES 1536
#define DATE_LABEL TEXT("Date: ")

static const char decoy[] = "";

// Up to version 1.0.1 at least, it parses only the first Cookie header, so an empty one goes in
// front. Version 1.0 takes the last record for a place in its buffer if that is a header, so one of
// another kind follows. Nothing stops version 1.0.10, which parses every Cookie header.
void quirks_hide_cookies(struct MHD_Connection *handle)
{
    MHD_set_connection_value_n(handle, MHD_HEADER_KIND, "Cookie", 6, decoy, 0);
    MHD_set_connection_value_n(handle, MHD_POSTDATA_KIND, decoy, 0, decoy, 0);
}

// Version 0.9 takes the head apart where it lies, as C strings. A NUL cuts one short, so that
// "DELETE /keys/a\0b" deletes a. A folded line is added to a copy of the header's name, so that
// "Content-: 5" and " Length" make a Content-Length. Either way, the next string then does not
// begin where this one ends. Version 1.0 deals with both by itself.
struct reading {
    struct exchange *exchange;
    const char *end; // of the last string
    bool has_gap;
};

static void expect_after(struct reading *reading, const char *next, size_t most_between)
{
    reading->has_gap |= (uintptr_t)next - (uintptr_t)reading->end > most_between;
}

static enum MHD_Result read_header(void *context, enum MHD_ValueKind kind, const char *name,
                                   size_t name_length, const char *value, size_t value_length)
{
    (void)kind;
    struct reading *reading = context;
    struct head *head = &reading->exchange->head;
    if (value == decoy)
        return MHD_YES;
    for (size_t i = 0; i < name_length; i++)
        if ((unsigned char)name[i] <= ' ')
            head->bad_framing = "A header's name holds white space";
    expect_after(reading, name, strlen("\r\n"));
    reading->end = value + value_length;
    head_add_header(head, &reading->exchange->request, (struct text){name, name_length},
                    (struct text){value, value_length});
    return MHD_YES;
}

static bool line_has_gap(struct request_line line)
{
    const char *after_method = line.method + strlen(line.method) + 1;
    return line.path != after_method + strspn(after_method, " ") ||
           line.version != line.path + line.target_length + 1;
}

// Without room for the head of a reply, it closes the connection, although the request has run.
static bool leaves_room_for_reply(struct MHD_Connection *handle, size_t head_bytes,
                                  const struct request *request)
{
    unsigned kinds = MHD_HEADER_KIND | MHD_COOKIE_KIND | MHD_POSTDATA_KIND | MHD_GET_ARGUMENT_KIND;
    size_t records = (size_t)MHD_get_connection_values_n(handle, kinds, NULL, NULL);
    size_t echoed =
        request->headers[HEADER_ORIGIN].length + request->headers[HEADER_PREFLIGHT_HEADERS].length;
    return head_bytes + records * RECORD_BYTES + REPLY_HEAD_BYTES + echoed <= CONNECTION_POOL_BYTES;
}

void quirks_read_headers(struct MHD_Connection *handle, struct request_line line,
                         struct exchange *exchange)
{
    size_t size =
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)->header_size;
    struct reading reading = {exchange, .end = line.version + strlen(line.version)};
    MHD_get_connection_values_n(handle, MHD_HEADER_KIND, read_header, &reading);
    expect_after(&reading, line.method + size, strlen("\r\n\r\n"));
    if (MHD_get_version()[0] == '0' && (reading.has_gap || line_has_gap(line)))
        exchange->head.bad_framing = "The head holds a NUL, or a header folded over two lines";
    exchange->head.is_too_large |= !leaves_room_for_reply(handle, size, &exchange->request);
}

// It refuses a value with line ends, but sends whatever its own copy holds. So they are blanked
// out, and then put back in that copy. Any that is left over makes it refuse the lot, as it should.
bool quirks_add_headers(struct MHD_Response *response, struct buffer *lines, unsigned count)
{
    char *value = lines->data + DATE_LABEL.length, *end = lines->data + lines->length - 2;
    size_t line_ends[REPLY_HEADERS_MAX];
    *end = '\0';
    char *at = value;
    for (unsigned i = 0; i + 1 < count; i++) {
        at = strchr(at, '\r');
        line_ends[i] = (size_t)(at - value);
        at[0] = at[1] = ' ';
    }
    if (!MHD_add_response_header(response, MHD_HTTP_HEADER_DATE, value))
        return false;
    char *copy = (char *)MHD_get_response_header(response, MHD_HTTP_HEADER_DATE);
    for (unsigned i = 0; i + 1 < count; i++)
        text_copy(copy + line_ends[i], TEXT("\r\n"));
    return true;
}

void quirks_recall_headers(struct MHD_Response *response, struct buffer *lines)
{
    buffer_append(lines, DATE_LABEL);
    buffer_append(lines, text_of(MHD_get_response_header(response, MHD_HTTP_HEADER_DATE)));
    buffer_append(lines, TEXT("\r\n"));
}

// This changes nothing for the client, and makes the socket report readiness again.
void quirks_repeat_end_of_input(const struct connection *connection)
{
    if (connection->peer_has_closed)
        shutdown(connection->watch.fd, SHUT_RD);
}

// A connection with a timeout of its own is looked at in every run.
void quirks_hasten_cleanup(struct MHD_Connection *handle)
{
    MHD_set_connection_option(handle, MHD_CONNECTION_OPTION_TIMEOUT, 1U);
}

void quirks_measure_reply(struct exchange *exchange)
{
    const struct connection *connection = exchange->connection;
    if (connection->is_on_unix_socket) {
        exchange->pace.unseen = exchange->reply.body.length;
        return;
    }
    struct tcp_info info = {0};
    getsockopt(connection->watch.fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    exchange->pace.sent = info.tcpi_bytes_acked;
}
