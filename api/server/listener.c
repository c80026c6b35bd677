#include "api/server/listener.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <sys/stat.h>
#include <unistd.h>

#include "service/base/log.h"

// Without this a stalled download holds 4 MiB of kernel memory, which a container pays for.
#define UNSENT_BYTES_MAX (64 * 1024)

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

// A socket file that refuses connections was left by a process that is gone.
static void remove_stale_socket(const struct address *address)
{
    struct stat file;
    if (lstat(address->local.sun_path, &file) != 0 || !S_ISSOCK(file.st_mode))
        return;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return;
    if (connect(fd, &address->any, address->length) != 0 && errno == ECONNREFUSED)
        unlink(address->local.sun_path);
    close(fd);
}

// Accepted sockets inherit the options. Writes back the port that was chosen.
static int open_socket(struct address *address, uint64_t receive_buffer)
{
    int family = address->any.sa_family;
    int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -1;
    if (family == AF_UNIX) {
        remove_stale_socket(address);
    } else {
        set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
        set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
        set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, UNSENT_BYTES_MAX);
        if (receive_buffer) // the kernel doubles what it is given
            set_option(fd, SOL_SOCKET, SO_RCVBUF, (int)MIN(receive_buffer / 2, GIB));
    }
    if (family == AF_INET6)
        set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 1);
    if (bind(fd, &address->any, address->length) == 0 && listen(fd, SOMAXCONN) == 0 &&
        (family == AF_UNIX || getsockname(fd, &address->any, &address->length) == 0))
        return fd;
    int error = errno;
    close(fd);
    errno = error;
    return -1;
}

bool listeners_open(struct listeners *listeners, const struct config *config)
{
    const struct addresses *wanted = &config->listen;
    for (size_t i = 0; i < wanted->count; i++) {
        struct listener *listener = &listeners->items[listeners->count];
        *listener = (struct listener){.address = wanted->items[i]};
        struct address *address = &listener->address;
        bool had_any_port = address->is_alternative && *address_port(address) == 0;
        if (address->is_alternative)
            *address_port(address) = *address_port(&listener[-1].address);
        listener->fd = open_socket(address, config->receive_buffer);
        if (listener->fd >= 0) {
            listeners->count++;
            continue;
        }
        if (had_any_port ||
            (address->is_alternative && (errno == EAFNOSUPPORT || errno == EADDRNOTAVAIL)))
            continue;
        const char *reason = strerror(errno);
        char text[ADDRESS_TEXT_MAX];
        address_format(address, text);
        log_write(LOG_ERROR, "cannot listen on %s: %s; --listen sets another address", text,
                  reason);
        return false;
    }
    return true;
}

void listeners_log(const struct listeners *listeners, bool has_tls)
{
    for (size_t i = 0; i < listeners->count; i++) {
        const struct address *address = &listeners->items[i].address;
        const char *scheme = has_tls ? "https://" : "http://";
        char text[ADDRESS_TEXT_MAX];
        address_format(address, text);
        log_write(LOG_INFO, "listening on %s%s", address->any.sa_family == AF_UNIX ? "" : scheme,
                  text);
    }
}

void listeners_close(struct listeners *listeners)
{
    for (size_t i = 0; i < listeners->count; i++) {
        struct listener *listener = &listeners->items[i];
        if (listener->fd < 0)
            continue;
        if (listener->address.any.sa_family == AF_UNIX)
            unlink(listener->address.local.sun_path);
        close(listener->fd);
        listener->fd = -1;
    }
}
