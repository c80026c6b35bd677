// The floor for anything built on libmicrohttpd: a handler that does no work.
// `empty PORT BODY_BYTES` serves on 127.0.0.1, and `empty` alone says how it is set up.

#include <err.h>
#include <microhttpd.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/http1/quirks.h"

static const char *const headers[][2] = {
    {"Content-Type", "application/octet-stream"},
    {"ETag", "\"0123456789abcdef\""},
    {"X-TTL", "3600.000"},
    {"Cache-Control", "no-cache"},
    {"X-Content-Type-Options", "nosniff"},
};

static struct MHD_Response *with_body, *without_body;

static struct MHD_Response *create_reply(size_t length)
{
    char *body = malloc(length + 1);
    if (!body)
        err(1, "body");
    struct MHD_Response *reply =
        MHD_create_response_from_buffer(length, memset(body, 'v', length), MHD_RESPMEM_MUST_FREE);
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        if (MHD_add_response_header(reply, headers[i][0], headers[i][1]) != MHD_YES)
            errx(1, "cannot build the reply");
    return reply;
}

static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *url,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_length, void **state)
{
    (void)context, (void)url, (void)version, (void)upload;
    // A reply on the first call would close the connection.
    if (!*state || *upload_length) {
        *state = connection;
        *upload_length = 0;
        return MHD_YES;
    }
    return method[0] == 'G' ? MHD_queue_response(connection, MHD_HTTP_OK, with_body)
                            : MHD_queue_response(connection, MHD_HTTP_NO_CONTENT, without_body);
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        printf("libmicrohttpd %s, epoll on one thread, a %zu KiB pool, no time-outs; one prebuilt "
               "reply with %zu headers (200 to GET, 204 to PUT); uploads discarded\n",
               MHD_get_version(), CONNECTION_POOL_BYTES / KIB, COUNT_OF(headers));
        return 0;
    }
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons(strtoul(argv[1], NULL, 10)),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    with_body = create_reply(strtoul(argv[2], NULL, 10));
    without_body = create_reply(0);
    struct MHD_Daemon *daemon =
        MHD_start_daemon(MHD_USE_EPOLL, 0, NULL, NULL, answer, NULL, MHD_OPTION_SOCK_ADDR, &address,
                         MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_POOL_BYTES,
                         MHD_OPTION_CONNECTION_LIMIT, 11000U, MHD_OPTION_END);
    if (!daemon)
        errx(1, "cannot listen on port %s", argv[1]);
    // The library can sleep on a full batch of 128 ready connections, so no wait is endless.
    while (MHD_run_wait(daemon, 10) == MHD_YES)
        continue;
    return 1;
}
