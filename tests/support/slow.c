#include "tests/support/slow.h"
#include "tests/support/support.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

const char *slow_put_head(const char *path, size_t size)
{
    return text("PUT %s HTTP/1.1\r\nHost: localhost\r\n%s\r\n\r\n", path,
                size == SLOW_CHUNKED ? "Transfer-Encoding: chunked"
                                     : text("Content-Length: %zu", size));
}

int slow_upload(const struct server *server, const char *path, size_t size)
{
    return raw_open(server, slow_put_head(path, size));
}

size_t slow_feed(int socket, size_t size)
{
    char block[64 * KIB];
    memset(block, 'x', sizeof block);
    size_t done = 0;
    while (done < size) {
        size_t step = size - done < sizeof block ? size - done : sizeof block;
        ssize_t sent = http2_is_spoken(socket) ? (ssize_t)http2_write(socket, block, step, false)
                                               : send(socket, block, step, MSG_DONTWAIT);
        if (sent <= 0)
            break;
        done += (size_t)sent;
    }
    return done;
}

int slow_download(const struct server *server, const char *path)
{
    int socket = raw_open(server, raw_request(text("GET %s", path)));
    assert_status(raw_head(socket), 200);
    return socket;
}

bool slow_is_dropped(int socket)
{
    if (http2_is_spoken(socket))
        return http2_is_cut_off(socket, 0);
    return poll(&(struct pollfd){.fd = socket, .events = POLLRDHUP}, 1, 0) == 1;
}

int slow_count_dropped(const int *sockets, size_t count)
{
    int dropped = 0;
    for (size_t i = 0; i < count; i++)
        dropped += slow_is_dropped(sockets[i]);
    return dropped;
}

void slow_close_all(const int *sockets, size_t count)
{
    for (size_t i = 0; i < count; i++)
        close(sockets[i]);
}
