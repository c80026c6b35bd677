// What --listen names, resolved.
#pragma once

#include <netinet/in.h>
#include <sys/un.h>

#include "service/base/text.h"

#define ADDRESSES_MAX 16
#define ADDRESS_TEXT_MAX 128

struct address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
    };
    socklen_t length;
    // A further address of the same name as the one before it. It takes that one's port, and is
    // left out on a machine that does not have it.
    bool is_alternative;
};

struct addresses {
    struct address items[ADDRESSES_MAX];
    size_t count;
};

// Appends what HOST:PORT, :PORT, PORT or unix:PATH stands for. Returns NULL, or a phrase that
// completes "... is".
const char *address_parse(struct text text, struct addresses *addresses);
// True for a Unix socket too.
bool address_is_loopback(const struct address *address);
// In network byte order. NULL for a Unix socket.
in_port_t *address_port(struct address *address);
// "127.0.0.1:8080", "[::1]:8080" or "unix:/run/lapse.sock".
void address_format(const struct address *address, char out[ADDRESS_TEXT_MAX]);
// What address_parse returns for a name that does not resolve, which time may mend.
extern const char address_unresolved[];
