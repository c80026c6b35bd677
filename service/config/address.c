#include "service/config/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>

#include "service/base/units.h"

const char address_unresolved[] = "not an address that this machine can resolve";
static const char too_many[] = "one address too many: the limit is 16";

static const char *add_unix(struct text path, struct addresses *addresses)
{
    struct address address = {.local.sun_family = AF_UNIX, .length = sizeof address.local};
    if (path.length == 0 || path.length >= sizeof address.local.sun_path)
        return "not a socket path of 1 to 107 bytes";
    if (addresses->count == ADDRESSES_MAX)
        return too_many;
    memcpy(address.local.sun_path, path.data, path.length);
    addresses->items[addresses->count++] = address;
    return NULL;
}

static const char *add_host(const char *host, uint16_t port, size_t first,
                            struct addresses *addresses)
{
    struct addrinfo *found;
    if (getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found) != 0)
        return address_unresolved;
    const struct addrinfo *each = found;
    for (; each && addresses->count < ADDRESSES_MAX; each = each->ai_next) {
        struct address *address = &addresses->items[addresses->count];
        *address = (struct address){.length = each->ai_addrlen,
                                    .is_alternative = addresses->count++ > first};
        memcpy(&address->local, each->ai_addr, each->ai_addrlen);
        *address_port(address) = htons(port);
    }
    const char *error = each ? too_many : NULL;
    freeaddrinfo(found);
    return error;
}

const char *address_parse(struct text text, struct addresses *addresses)
{
    text = text_trim(text);
    if (text_starts_with(text, TEXT("unix:")))
        return add_unix(text_skip(text, strlen("unix:")), addresses);

    const char *colon = memrchr(text.data, ':', text.length);
    struct text host =
        colon ? (struct text){text.data, (size_t)(colon - text.data)} : TEXT("localhost");
    bool is_bracketed = host.length > 2 && host.data[0] == '[' && host.data[host.length - 1] == ']';
    uint64_t port;
    if (!units_parse_unsigned(colon ? text_skip(text, host.length + 1) : text, &port) ||
        port > UINT16_MAX || host.length >= NI_MAXHOST ||
        (!is_bracketed && memchr(host.data, ':', host.length)))
        return "not an address: give localhost:8080, :8080, [::1]:8080 or unix:PATH";

    size_t first = addresses->count;
    bool is_any = host.length == 0;
    if (is_any || text_matches(host, TEXT("localhost"))) {
        const char *error =
            add_host(is_any ? "0.0.0.0" : "127.0.0.1", (uint16_t)port, first, addresses);
        return error ? error : add_host(is_any ? "::" : "::1", (uint16_t)port, first, addresses);
    }
    char name[NI_MAXHOST];
    snprintf(name, sizeof name, "%.*s", (int)host.length - 2 * is_bracketed,
             host.data + is_bracketed);
    return add_host(name, (uint16_t)port, first, addresses);
}

bool address_is_loopback(const struct address *address)
{
    if (address->any.sa_family == AF_INET)
        return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return address->any.sa_family == AF_UNIX || IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

in_port_t *address_port(struct address *address)
{
    if (address->any.sa_family == AF_UNIX)
        return NULL;
    return address->any.sa_family == AF_INET ? &address->v4.sin_port : &address->v6.sin6_port;
}

void address_format(const struct address *address, char out[ADDRESS_TEXT_MAX])
{
    if (address->any.sa_family == AF_UNIX) {
        snprintf(out, ADDRESS_TEXT_MAX, "unix:%s", address->local.sun_path);
        return;
    }
    char host[INET6_ADDRSTRLEN + 16] = "", port[8] = "";
    getnameinfo(&address->any, address->length, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    snprintf(out, ADDRESS_TEXT_MAX, address->any.sa_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host,
             port);
}
