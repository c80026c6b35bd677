// A connection's bytes, through TLS if it has any. Sending never has to be tried again: what the
// socket will not take is kept, and its sender should wait until that has gone.
#pragma once

#include "api/server/connection.h"

struct wire {
    struct connection *connection;
    gnutls_session_t tls; // or NULL
    bool is_shaking_hands;
    bool is_readable;
    bool has_ended;        // nothing more will come
    bool is_broken;        // nothing more can be sent
    struct text unread;    // from the socket, for GnuTLS
    struct buffer backlog; // for the socket
    size_t backlog_sent;
    uint64_t sent_at; // when the socket last took anything
};

// False to stop reading for good.
typedef bool wire_reader(void *context, struct text bytes);

// False without memory. Either way it must be freed, which leaves the socket open.
bool wire_init(struct wire *wire, struct connection *connection);
void wire_free(struct wire *wire);

// Reads from the socket once, into `room`, and passes on all that this yields.
void wire_receive(struct wire *wire, char *room, size_t size, wire_reader *read, void *context);
void wire_send(struct wire *wire, struct text bytes);
// Call when the socket has room again.
void wire_send_backlog(struct wire *wire);
// Tells a TLS client that nothing has been cut off.
void wire_say_goodbye(struct wire *wire);

static inline bool wire_is_blocked(const struct wire *wire)
{
    return wire->backlog.length != 0;
}
