#include "tests/bench/wire.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static int connect_to(const void *address, socklen_t length)
{
    int fd = socket(((const struct sockaddr *)address)->sa_family, SOCK_STREAM, 0);
    struct timeval patience = {.tv_sec = WIRE_PATIENCE_S};
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) != 0 ||
        connect(fd, address, length) != 0)
        err(1, "connect");
    return fd;
}

static int connect_unix(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
    return connect_to(&address, sizeof(address));
}

static int connect_loopback(const char *port)
{
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons(strtoul(port, NULL, 10)),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = connect_to(&address, sizeof(address));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return fd;
}

static void require(ssize_t gnutls_result)
{
    if (gnutls_result < 0)
        errx(1, "TLS: %s", gnutls_strerror((int)gnutls_result));
}

// The certificate is the one that the driver has just made, so it is not verified.
static gnutls_session_t shake_hands(int fd, bool http2)
{
    static gnutls_certificate_credentials_t credentials;
    if (!credentials)
        require(gnutls_certificate_allocate_credentials(&credentials));
    gnutls_session_t session;
    require(gnutls_init(&session, GNUTLS_CLIENT));
    require(gnutls_set_default_priority(session));
    require(gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, credentials));
    if (http2)
        require(gnutls_alpn_set_protocols(session, &(gnutls_datum_t){(unsigned char *)"h2", 2}, 1,
                                          GNUTLS_ALPN_MANDATORY));
    gnutls_transport_set_int(session, fd);
    gnutls_handshake_set_timeout(session, WIRE_PATIENCE_S * 1000);
    require(gnutls_handshake(session));
    return session;
}

struct wire wire_open(const char *address, bool tls, bool http2)
{
    int fd = address[0] == '/' ? connect_unix(address) : connect_loopback(address);
    struct wire wire = {fd, tls ? shake_hands(fd, http2) : NULL};
    fcntl(fd, F_SETFL, O_NONBLOCK);
    return wire;
}

void wire_close(struct wire wire)
{
    if (wire.tls)
        gnutls_deinit(wire.tls);
    close(wire.fd);
}

size_t wire_send(struct wire wire, const struct iovec parts[2])
{
    if (wire.tls) {
        const struct iovec *part = parts[0].iov_len ? &parts[0] : &parts[1];
        ssize_t sent = gnutls_record_send(wire.tls, part->iov_base, part->iov_len);
        if (sent == GNUTLS_E_AGAIN)
            return 0;
        require(sent);
        return sent;
    }
    struct msghdr message = {.msg_iov = (struct iovec *)parts, .msg_iovlen = 2};
    ssize_t sent = sendmsg(wire.fd, &message, 0);
    if (sent < 0 && errno != EAGAIN)
        err(1, "send");
    return sent < 0 ? 0 : sent;
}

ssize_t wire_receive(struct wire wire, char *buffer, size_t size)
{
    if (wire.tls) {
        ssize_t received = gnutls_record_recv(wire.tls, buffer, size);
        if (received == GNUTLS_E_AGAIN)
            return -1;
        if (received == GNUTLS_E_PREMATURE_TERMINATION)
            return 0;
        require(received);
        return received;
    }
    ssize_t received = recv(wire.fd, buffer, size, 0);
    if (received < 0 && errno != EAGAIN)
        err(1, "receive");
    return received;
}

bool wire_has_buffered(struct wire wire)
{
    return wire.tls && gnutls_record_check_pending(wire.tls) > 0;
}
