#include "api/http1/quirks.h"

#include <linux/tcp.h>

static enum MHD_Result read_header(void *context, enum MHD_ValueKind kind, const char *name,
                                   size_t name_length, const char *value, size_t value_length)
{
    (void)kind;
    struct exchange *exchange = context;
    struct head *head = &exchange->head;
    for (size_t i = 0; i < name_length; i++)
        if ((unsigned char)name[i] <= ' ')
            head->bad_framing = "A header's name holds white space";
    // Version 0.9 appends a folded line to a copy of the name, which then lies after the value:
    // "Content-: 5" and " Length" would make a Content-Length. Version 1.0 unfolds properly.
    if (value && (uintptr_t)value < (uintptr_t)name)
        head->bad_framing = "A header is folded over two lines";
    head_add_header(head, &exchange->request, (struct text){name, name_length},
                    (struct text){value ?: "", value_length});
    return MHD_YES;
}

void quirks_read_headers(struct MHD_Connection *handle, struct exchange *exchange)
{
    MHD_get_connection_values_n(handle, MHD_HEADER_KIND, read_header, exchange);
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
