// Who may call: the Host check, the Origin check with CORS, and the tokens.
#include <arpa/inet.h>
#include <nettle/base64.h>
#include <nettle/memops.h>

#include "api/routes/routes.h"

static bool is_loopback_number(int family, struct text text)
{
    char string[INET6_ADDRSTRLEN];
    struct address address = {.any.sa_family = (sa_family_t)family};
    if (text.length >= sizeof string)
        return false;
    *text_copy(string, text) = '\0';
    void *number = family == AF_INET ? (void *)&address.v4.sin_addr : &address.v6.sin6_addr;
    return inet_pton(family, string, number) == 1 && address_is_loopback(&address);
}

bool access_host_is_loopback(struct text host)
{
    if (text_starts_with(host, TEXT("["))) {
        host = text_skip(host, 1);
        struct text number = text_split(&host, ']');
        return host.data && (!host.length || host.data[0] == ':') &&
               is_loopback_number(AF_INET6, number);
    }
    struct text name = text_split(&host, ':');
    if (text_equals(name, TEXT("127.0.0.1")))
        return true;
    if (name.length && name.data[name.length - 1] == '.')
        name.length--;
    struct text suffix = TEXT(".localhost");
    return text_matches(name, TEXT("localhost")) ||
           (name.length > suffix.length &&
            text_matches(text_skip(name, name.length - suffix.length), suffix)) ||
           is_loopback_number(AF_INET, name);
}

// With no token, a web page could reach this service under a name of its own (DNS rebinding).
static bool check_host(struct request *request, const struct config *config)
{
    struct text host = request->headers[HEADER_HOST];
    return config->token.length || config->no_auth || request->is_on_unix_socket || !host.length ||
           access_host_is_loopback(host) ||
           reply_problem(request, PROBLEM_FORBIDDEN_HOST,
                         "The Host \"%.*s\" is not a loopback name. Use localhost, or start the "
                         "service with a token or --no-auth.",
                         TEXT_SHOWN(host));
}

// The scheme is not compared, since a proxy in front may have ended TLS.
static bool is_own_origin(struct text origin, struct text host)
{
    text_split(&origin, ':');
    return text_starts_with(origin, TEXT("//")) && text_matches(text_skip(origin, 2), host);
}

static bool is_listed(const struct origins *origins, struct text origin)
{
    for (size_t i = 0; i < origins->count; i++)
        if (text_equals(origins->items[i], TEXT("*")) || text_matches(origins->items[i], origin))
            return true;
    return false;
}

static bool can_be_echoed(struct text header)
{
    return header.length && !memchr(header.data, '\r', header.length) &&
           !memchr(header.data, '\0', header.length);
}

static void answer_preflight(struct request *request)
{
    struct text headers = request->headers[HEADER_PREFLIGHT_HEADERS];
    reply_header(request, "Access-Control-Allow-Methods", "GET, HEAD, PUT, POST, PATCH, DELETE");
    if (can_be_echoed(headers))
        reply_header(request, "Access-Control-Allow-Headers", headers.data);
    reply_header(request, "Access-Control-Max-Age", "7200");
    reply(request, 204, TEXT(""));
}

static bool check_origin(struct request *request, const struct config *config)
{
    struct text origin = request->headers[HEADER_ORIGIN];
    if (config->cors_origins.count)
        reply_header(request, "Vary", "Origin");
    if (!origin.data)
        return true;
    if (!can_be_echoed(origin) || !is_listed(&config->cors_origins, origin))
        return is_own_origin(origin, request->headers[HEADER_HOST]) ||
               reply_problem(request, PROBLEM_FORBIDDEN_ORIGIN,
                             "Pages from \"%.*s\" may not call this service. Allow them with "
                             "--cors-origin.",
                             TEXT_SHOWN(origin));

    reply_header(request, "Access-Control-Allow-Origin", origin.data);
    if (request->method == METHOD_OPTIONS && request->headers[HEADER_PREFLIGHT_METHOD].data) {
        answer_preflight(request);
        return false;
    }
    reply_header(request, "Access-Control-Expose-Headers",
                 "ETag, X-TTL, X-Lease, Retry-After, X-Idle, X-Expires, X-Pinned, X-Queue, "
                 "Content-Range, Accept-Ranges");
    return true;
}

struct text access_presented_token(struct text authorization, char room[2 * CONFIG_TOKEN_MAX])
{
    struct text scheme = text_split(&authorization, ' ');
    struct text credentials = text_trim(authorization);
    if (text_matches(scheme, TEXT("Bearer")))
        return credentials;
    if (!text_matches(scheme, TEXT("Basic")) ||
        BASE64_DECODE_LENGTH(credentials.length) > 2 * (size_t)CONFIG_TOKEN_MAX)
        return (struct text){0};

    struct base64_decode_ctx decoder;
    base64_decode_init(&decoder);
    struct text password = {room, 0};
    if (!base64_decode_update(&decoder, &password.length, (uint8_t *)room, credentials.length,
                              credentials.data))
        return (struct text){0};
    text_split(&password, ':');
    return password;
}

// Takes the same time whatever was presented, even when its length is wrong.
static bool is_token(struct text presented, const struct buffer *token)
{
    bool has_length = token->length && presented.length == token->length;
    return memeql_sec(has_length ? presented.data : token->data, token->data, token->length) &
           has_length;
}

static bool check_token(struct request *request, const struct config *config, enum access needed)
{
    if (!config->token.length || needed < ACCESS_READ)
        return true;
    char room[2 * CONFIG_TOKEN_MAX];
    struct text presented = access_presented_token(request->headers[HEADER_AUTHORIZATION], room);
    if (is_token(presented, &config->token))
        return true;
    if (is_token(presented, &config->read_token))
        return needed == ACCESS_READ ||
               reply_problem(request, PROBLEM_READ_ONLY,
                             "The read token allows only GET, HEAD and /batch/get. Send the token "
                             "that can write.");
    reply_header(request, "WWW-Authenticate", "Bearer realm=\"lapse\"");
    reply_header(request, "WWW-Authenticate", "Basic realm=\"lapse\", charset=\"UTF-8\"");
    return reply_problem(request, PROBLEM_UNAUTHORIZED,
                         "%s. Send it as \"Authorization: Bearer <token>\", or as the password of "
                         "Basic.",
                         presented.data ? "The token is wrong" : "This service needs a token");
}

bool access_admit(struct request *request, const struct config *config, enum access needed)
{
    return (needed == ACCESS_PROBE || check_host(request, config)) &&
           check_origin(request, config) && check_token(request, config, needed);
}
