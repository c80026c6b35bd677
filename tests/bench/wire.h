// One connection to a server on this machine. Any failure ends the process with a message.
#pragma once

#include <gnutls/gnutls.h>
#include <stdbool.h>
#include <sys/types.h>
#include <sys/uio.h>

#define WIRE_PATIENCE_S 10

struct wire {
    int fd;
    gnutls_session_t tls; // or NULL
};

// `address` is a port of 127.0.0.1, or the absolute path of a Unix socket. Only this call blocks.
struct wire wire_open(const char *address, bool tls, bool http2);
void wire_close(struct wire wire);

// How many bytes it took, which may be none.
size_t wire_send(struct wire wire, const struct iovec parts[2]);
// As recv: 0 at the end of the stream, and -1 when there is nothing yet.
ssize_t wire_receive(struct wire wire, char *buffer, size_t size);
// Whether there are bytes to receive that epoll cannot see.
bool wire_has_buffered(struct wire wire);
