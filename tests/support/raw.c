#include "tests/support/support.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    LONGEST_HEAD = 16384
};

// The descriptor limit is raised only on need, so that servers inherit the usual one.
static int new_socket(int family)
{
    int result = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct rlimit limit;
    if (result < 0 && errno == EMFILE && getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
        result = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    }
    CHECK(result >= 0, "socket: %s", strerror(errno));
    struct timeval patience = {.tv_sec = PATIENCE_MS / 1000};
    setsockopt(result, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(result, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    setsockopt(result, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return result;
}

int raw_try_connect(const struct server *server)
{
    struct sockaddr_un local = {.sun_family = AF_UNIX};
    struct sockaddr_in loopback = {.sin_family = AF_INET,
                                   .sin_port = htons((uint16_t)server->port),
                                   .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    snprintf(local.sun_path, sizeof local.sun_path, "%.107s", server->unix_path);
    int result = new_socket(server->unix_path[0] ? AF_UNIX : AF_INET);
    int failed = server->unix_path[0]
                     ? connect(result, (struct sockaddr *)&local, sizeof local)
                     : connect(result, (struct sockaddr *)&loopback, sizeof loopback);
    http2_enrol(result, !failed && server->speaks_http2);
    if (failed)
        close(result);
    return failed ? -1 : result;
}

int raw_connect(const struct server *server)
{
    int result = raw_try_connect(server);
    CHECK(result >= 0, "connect: %s", strerror(errno));
    return result;
}

bool raw_write(int socket, const void *bytes, size_t size)
{
    if (http2_is_spoken(socket))
        return http2_write(socket, bytes, size, true) == size;
    return send(socket, bytes, size, 0) == (ssize_t)size;
}

bool raw_send(int socket, const char *string)
{
    return raw_write(socket, string, strlen(string));
}

int raw_open(const struct server *server, const char *string)
{
    int result = raw_connect(server);
    raw_send(result, string);
    return result;
}

const char *raw_request(const char *line)
{
    return text("%s HTTP/1.1\r\nHost: localhost\r\n\r\n", line);
}

// Peeks first, so as to take nothing that belongs to the body or the next reply.
static const char *read_head_text(int socket)
{
    char head[LONGEST_HEAD];
    size_t length = 0;
    const char *end = NULL;
    while (!end && length < sizeof head) {
        ssize_t seen = recv(socket, head + length, sizeof head - length, MSG_PEEK);
        if (seen <= 0)
            break;
        end = memmem(head, length + (size_t)seen, "\r\n\r\n", 4);
        size_t wanted = end ? (size_t)(end + 4 - head) - length : (size_t)seen;
        if (recv(socket, head + length, wanted, 0) != (ssize_t)wanted)
            break;
        length += wanted;
    }
    return text("%.*s", (int)length, length ? head : "");
}

static struct reply *read_head(int socket)
{
    struct reply *reply = scratch_alloc(sizeof *reply);
    *reply = (struct reply){.method = "raw", .path = "request", .body = ""};
    reply->head = (http2_is_spoken(socket) ? http2_read_head : read_head_text)(socket);
    if (strstr(reply->head, "\r\n\r\n") && strncmp(reply->head, "HTTP/1.", 7) == 0)
        reply->status = (int)strtol(reply->head + 8, NULL, 10);
    return reply;
}

const struct reply *raw_head(int socket)
{
    return read_head(socket);
}

bool raw_read(int socket, char *out, size_t size)
{
    return http2_is_spoken(socket) ? http2_read_body(socket, out, size) == size
                                   : recv(socket, out, size, MSG_WAITALL) == (ssize_t)size;
}

const struct reply *raw_reply(int socket)
{
    struct reply *reply = read_head(socket);
    const char *length = reply_header(reply, "Content-Length");
    reply->size = length && reply->status != 304 ? strtoul(length, NULL, 10) : 0;
    char *body = scratch_alloc(reply->size);
    reply->body = body;
    if (reply->size && !raw_read(socket, body, reply->size))
        reply->status = 0;
    return reply;
}

const struct reply *raw_exchange(const struct server *server, const char *string)
{
    int socket = raw_open(server, string);
    const struct reply *reply = raw_reply(socket);
    close(socket);
    return reply;
}

bool raw_readable(int socket, int milliseconds)
{
    if (http2_is_spoken(socket))
        return http2_is_readable(socket, milliseconds);
    return poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, milliseconds) == 1;
}

bool raw_closed(int socket)
{
    if (http2_is_spoken(socket))
        return http2_is_cut_off(socket, PATIENCE_MS) && !*http2_read_head(socket);
    char byte;
    ssize_t got = recv(socket, &byte, 1, 0);
    return got == 0 || (got < 0 && errno == ECONNRESET);
}
