#include "api/http1/probe.h"

#include <errno.h>
#include <gnutls/gnutls.h>
#include <sys/time.h>
#include <unistd.h>

#include "service/base/log.h"

#define TIMEOUT_SECONDS 2

static const char question[] =
    "GET /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n";

// GnuTLS says "again" both after a session ticket and when the socket's time has run out.
static ssize_t receive_over_tls(gnutls_session_t session, char *answer, size_t room)
{
    ssize_t length;
    do {
        errno = EPROTO;
        length = gnutls_record_recv(session, answer, room);
    } while (length == GNUTLS_E_AGAIN && errno != EAGAIN);
    return length;
}

// The certificate is not verified: nothing secret is sent, and it need not name this address.
static ssize_t ask_over_tls(int fd, char *answer, size_t room)
{
    gnutls_certificate_credentials_t credentials;
    gnutls_session_t session;
    ssize_t length = -1;
    if (gnutls_certificate_allocate_credentials(&credentials) < 0)
        return length;
    if (gnutls_init(&session, GNUTLS_CLIENT) >= 0) {
        gnutls_set_default_priority(session);
        gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, credentials);
        gnutls_transport_set_int(session, fd);
        if (gnutls_handshake(session) >= 0 &&
            gnutls_record_send(session, question, strlen(question)) > 0)
            length = receive_over_tls(session, answer, room);
        gnutls_deinit(session);
    }
    gnutls_certificate_free_credentials(credentials);
    return length;
}

static ssize_t ask(int fd, char *answer, size_t room)
{
    return send(fd, question, strlen(question), 0) > 0 ? recv(fd, answer, room, MSG_WAITALL) : -1;
}

// Connecting to "every interface" reaches this machine.
bool probe_health(const struct config *config)
{
    const struct address *address = &config->listen.items[0];
    const struct text healthy = TEXT("HTTP/1.1 200");
    struct timeval timeout = {.tv_sec = TIMEOUT_SECONDS};
    char answer[16];
    ssize_t length = -1;
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0 &&
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) == 0 &&
        connect(fd, &address->any, address->length) == 0) {
        errno = EPROTO;
        length = (config->tls_cert.path ? ask_over_tls : ask)(fd, answer, sizeof answer);
    }
    bool is_healthy =
        length > 0 && text_starts_with((struct text){answer, (size_t)length}, healthy);
    if (!is_healthy) {
        const char *reason = strerror(errno);
        char text[ADDRESS_TEXT_MAX];
        address_format(address, text);
        log_write(LOG_ERROR, "no healthy answer from %s: %s", text, reason);
    }
    if (fd >= 0)
        close(fd);
    return is_healthy;
}
