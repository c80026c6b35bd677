// A client's socket, from its arrival at a worker to its closing, whichever transport reads it.
#pragma once

#include <stdalign.h>

#include "api/server/server.h"
#include "api/server/tls.h"
#include "api/server/transport.h"
#include "service/base/loop.h"

// One worker's. Each of its connections is in one of the lists, the oldest entrant first.
struct connections {
    struct loop *loop;
    const struct server_handler *handler;
    struct tls *tls;       // or NULL
    struct link idle;      // with no request, or only the start of one
    struct link busy;      // with a request whose head has come
    struct link lingering; // finished, while the client may still be sending
    struct link dropped;   // until the transport has let go

    // For the thread that accepts. It counts a connection as it hands it over.
    alignas(CACHE_LINE) _Atomic size_t count; // without the dropped
    _Atomic uint64_t idle_since;              // of the first in `idle`, or CLOCK_NEVER
};

struct connection {
    struct connections *home;
    struct watch watch;
    const struct transport *transport; // NULL while none has the socket
    void *carrier;                     // the transport's own
    struct tls_identity *identity;
    struct link link;
    uint64_t since; // when it entered its list
    uint64_t linger_ends;
    unsigned requests; // those that make it busy
    bool is_on_unix_socket, is_watched, is_dropped;
    bool peer_has_closed; // its sending side, at least
};

static inline struct connection *connections_first(const struct link *list)
{
    return list_is_empty(list) ? NULL : CONTAINER_OF(list->next, struct connection, link);
}

void connections_init(struct connections *connections, struct loop *loop,
                      const struct server_handler *handler, struct tls *tls);
// It is idle, and not yet watched. Without memory it closes the socket and returns NULL.
struct connection *connection_create(struct connections *connections, int fd,
                                     bool is_on_unix_socket);
// Sets or changes what its watch waits for. False if the kernel refuses.
bool connection_watch(struct connection *connection, void (*ready)(struct watch *, uint32_t),
                      uint32_t events);
// Its socket is now `fd`, which may be a copy of the old one, and is not watched.
void connection_move(struct connection *connection, int fd);
// Gives a new TLS session the server's settings. False without memory.
bool connection_secure(struct connection *connection, gnutls_session_t session);
void connection_begin_request(struct connection *connection);
void connection_end_request(struct connection *connection);

// Ends it now. If no transport has it, it is freed before this returns.
void connection_drop(struct connection *connection);
// The same, and discards what the kernel still holds for a client that is not reading.
void connection_reset(struct connection *connection);

// A transport lets go with one of these. The first is for a socket that it closes itself.
void connection_free(struct connection *connection);
// Closes `fd`, which is the socket or a copy of it, once the client has stopped sending.
void connection_linger(struct connection *connection, int fd);
