// GnuTLS would make two system calls for each record that it reads, and a third to find that there
// is no other. So it is given its input from memory.
#include "api/http2/wire.h"

#include <errno.h>

// Returns how much the socket took.
static size_t send_some(struct wire *wire, const struct iovec *parts, size_t count)
{
    struct msghdr message = {.msg_iov = (struct iovec *)parts, .msg_iovlen = count};
    int fd = wire->connection->watch.fd;
    ssize_t sent = count == 1 ? send(fd, parts->iov_base, parts->iov_len, MSG_NOSIGNAL)
                              : sendmsg(fd, &message, MSG_NOSIGNAL);
    wire->is_broken |= sent < 0 && errno != EAGAIN;
    if (sent <= 0)
        return 0;
    wire->sent_at = wire->connection->home->loop->now;
    return (size_t)sent;
}

static ssize_t send_or_keep(gnutls_transport_ptr_t context, const struct iovec *parts, int count)
{
    struct wire *wire = context;
    size_t sent = wire_is_blocked(wire) || wire->is_broken ? 0 : send_some(wire, parts, count);
    size_t total = 0;
    for (int i = 0; i < count; i++) {
        struct text part = {parts[i].iov_base, parts[i].iov_len};
        size_t gone = MIN(sent, part.length);
        if (!wire->is_broken)
            buffer_append(&wire->backlog, text_skip(part, gone));
        sent -= gone;
        total += part.length;
    }
    wire->is_broken |= wire->backlog.failure != BUFFER_OK;
    return (ssize_t)total;
}

void wire_send_backlog(struct wire *wire)
{
    if (!wire_is_blocked(wire) || wire->is_broken)
        return;
    struct iovec rest = {wire->backlog.data + wire->backlog_sent,
                         wire->backlog.length - wire->backlog_sent};
    wire->backlog_sent += send_some(wire, &rest, 1);
    if (wire->backlog_sent == wire->backlog.length) {
        buffer_free(&wire->backlog);
        wire->backlog_sent = 0;
    }
}

void wire_send(struct wire *wire, struct text bytes)
{
    while (bytes.length && !wire->is_broken) {
        ssize_t sent =
            wire->tls ? gnutls_record_send(wire->tls, bytes.data, bytes.length)
                      : send_or_keep(wire, &(struct iovec){(void *)bytes.data, bytes.length}, 1);
        wire->is_broken |= sent <= 0;
        bytes = text_skip(bytes, (size_t)MAX(sent, 0));
    }
}

void wire_say_goodbye(struct wire *wire)
{
    if (wire->tls && !wire->is_shaking_hands)
        gnutls_bye(wire->tls, GNUTLS_SHUT_WR);
}

static ssize_t pull(gnutls_transport_ptr_t context, void *out, size_t room)
{
    struct wire *wire = context;
    struct text some = {wire->unread.data, MIN(room, wire->unread.length)};
    if (!some.length) {
        gnutls_transport_set_errno(wire->tls, EAGAIN);
        return -1;
    }
    text_copy(out, some);
    wire->unread = text_skip(wire->unread, some.length);
    return (ssize_t)some.length;
}

static int has_unread(gnutls_transport_ptr_t context, unsigned milliseconds)
{
    (void)milliseconds;
    return ((const struct wire *)context)->unread.length != 0;
}

bool wire_init(struct wire *wire, struct connection *connection)
{
    static const gnutls_datum_t protocol = {(unsigned char *)"h2", 2};
    *wire = (struct wire){.connection = connection, .is_readable = true};
    gnutls_session_t tls;
    if (!connection->home->tls)
        return true;
    if (gnutls_init(&tls, GNUTLS_SERVER | GNUTLS_NONBLOCK) < 0)
        return false;
    wire->tls = tls;
    wire->is_shaking_hands = true;
    gnutls_transport_set_ptr(tls, wire);
    gnutls_transport_set_pull_function(tls, pull);
    gnutls_transport_set_pull_timeout_function(tls, has_unread);
    gnutls_transport_set_vec_push_function(tls, send_or_keep);
    return connection_secure(connection, tls) &&
           gnutls_alpn_set_protocols(tls, &protocol, 1, 0) >= 0;
}

void wire_free(struct wire *wire)
{
    if (wire->tls)
        gnutls_deinit(wire->tls);
    buffer_free(&wire->backlog);
}

// Returns what GnuTLS says: above 0 after progress, and 0 at the end of the input.
static ssize_t decrypt_some(struct wire *wire, wire_reader *read, void *context)
{
    if (wire->is_shaking_hands) {
        int status = gnutls_handshake(wire->tls);
        wire->is_shaking_hands = status < 0;
        if (status < 0 && gnutls_error_is_fatal(status))
            gnutls_alert_send_appropriate(wire->tls, status);
        return status < 0 ? status : 1;
    }
    gnutls_packet_t packet;
    ssize_t length = gnutls_record_recv_packet(wire->tls, &packet);
    if (length <= 0)
        return length;
    gnutls_datum_t plain;
    gnutls_packet_get(packet, &plain, NULL);
    bool goes_on = read(context, (struct text){(const char *)plain.data, plain.size});
    gnutls_packet_deinit(packet);
    return goes_on;
}

// GnuTLS also says "again" after a record that held no data. Anything else that it cannot deal with
// by itself ends the input, a renegotiation included, which HTTP/2 forbids.
static bool decrypt(struct wire *wire, struct text bytes, wire_reader *read, void *context)
{
    wire->unread = bytes;
    ssize_t status;
    do
        status = decrypt_some(wire, read, context);
    while (status > 0 || (status == GNUTLS_E_AGAIN && wire->unread.length));
    wire->unread = (struct text){0};
    return status == GNUTLS_E_AGAIN;
}

// A short read has emptied the socket, but for the end of the input, which gets no event of its
// own.
void wire_receive(struct wire *wire, char *room, size_t size, wire_reader *read, void *context)
{
    ssize_t length = recv(wire->connection->watch.fd, room, size, 0);
    struct text bytes = {room, (size_t)MAX(length, 0)};
    if (length <= 0)
        wire->has_ended = length == 0 || errno != EAGAIN;
    else
        wire->has_ended = !(wire->tls ? decrypt(wire, bytes, read, context) : read(context, bytes));
    wire->is_readable = length > 0 && !wire->has_ended &&
                        (bytes.length == size || wire->connection->peer_has_closed);
}
