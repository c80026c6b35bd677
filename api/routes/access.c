// Who may call: the Host check, the Origin check with CORS, and the tokens. Also GET /access.
#include <arpa/inet.h>
#include <nettle/base64.h>
#include <stdarg.h>

#include "api/json/writer.h"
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
    return config_has_tokens(config) || config->no_auth || request->is_on_unix_socket ||
           !host.length || access_host_is_loopback(host) ||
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

const struct rights *access_rights(struct request *request)
{
    static const struct rights everything = {.allows = ACCESS_ADMIN};
    struct call *call = call_of(request);
    struct caller *caller = &call->caller;
    if (!call->api->gate)
        return &everything;
    uint64_t known = caller->edition;
    caller->keyring = gate_keyring(call->api->gate, request->worker, &caller->edition);
    if (caller->edition != known) {
        char room[2 * CONFIG_TOKEN_MAX];
        caller->rights = keyring_find(
            caller->keyring, access_presented_token(request->headers[HEADER_AUTHORIZATION], room));
    }
    return caller->rights;
}

bool access_refuse(struct request *request, enum problem problem, const char *format, ...)
{
    if (request->status)
        return false;
    if (problem == PROBLEM_UNAUTHORIZED) {
        reply_header(request, "WWW-Authenticate", "Bearer realm=\"lapse\"");
        reply_header(request, "WWW-Authenticate", "Basic realm=\"lapse\", charset=\"UTF-8\"");
    }
    char detail[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    return reply_problem(request, problem, "%s", detail);
}

static bool check_level(struct request *request, const struct rights *rights, enum access needed)
{
    if (!rights)
        return access_refuse(
            request, PROBLEM_UNAUTHORIZED,
            "%s. Send it as \"Authorization: Bearer <token>\", or as the password of Basic.",
            request->headers[HEADER_AUTHORIZATION].data ? "The token is wrong"
                                                        : "This service needs a token");
    return rights->allows >= needed ||
           access_refuse(request,
                         rights->allows == ACCESS_READ ? PROBLEM_READ_ONLY : PROBLEM_OUT_OF_SCOPE,
                         "This token allows only \"%s\". Send one that allows \"%s\".",
                         access_names[rights->allows].data, access_names[needed].data);
}

bool access_admit(struct request *request, enum access needed)
{
    const struct config *config = call_of(request)->api->config;
    return (needed == ACCESS_PROBE || check_host(request, config)) &&
           check_origin(request, config) &&
           (needed <= ACCESS_PUBLIC || check_level(request, access_rights(request), needed));
}

bool access_admit_task(struct request *request)
{
    struct call *call = call_of(request);
    if (!call->api->gate)
        return true;
    const struct rights *rights = access_rights(request);
    return check_level(request, rights, call->route->access) &&
           scope_confine(request, rights, &call->task);
}

static void write_member(struct buffer *out, struct text opening, struct text value)
{
    if (value.length) {
        buffer_append(out, opening);
        json_string(out, value);
    }
}

void access_show(struct request *request)
{
    const struct rights *rights = access_rights(request);
    if (!check_level(request, rights, ACCESS_METRICS))
        return;
    struct buffer *out = &request->output;
    write_member(out, TEXT("{\"allow\":"), access_names[rights->allows]);
    write_member(out, TEXT(",\"name\":"), rights->name);
    write_member(out, TEXT(",\"prefix\":"), rights->prefix);
    if (rights->lists_queues) {
        buffer_append(out, TEXT(",\"queues\":["));
        for (size_t i = 0; i < rights->queue_count; i++)
            write_member(out, i ? TEXT(",") : TEXT(""), rights->queues[i]);
        buffer_append(out, TEXT("]"));
    }
    buffer_append(out, TEXT("}\n"));
    reply_json(request);
}
