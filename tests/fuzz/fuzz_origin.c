// The Host, the Origin and the headers that a preflight asks for, separated by |.
#include <arpa/inet.h>
#include <regex.h>

#include "api/routes/routes.h"
#include "tests/fuzz/harness.h"

#define LISTED "https://app.example"
#define BYTE "(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"

static bool is_loopback(const char *host)
{
    static regex_t name;
    if (!name.re_nsub)
        CHECK(regcomp(&name, "^(([^:]+\\.)?localhost|127(\\." BYTE "){3})\\.?(:|$)",
                      REG_EXTENDED | REG_ICASE) == 0);
    if (host[0] != '[')
        return regexec(&name, host, 0, NULL, 0) == 0;
    const char *end = strchr(host, ']');
    struct in6_addr address;
    return end && (!end[1] || end[1] == ':') &&
           inet_pton(AF_INET6, fuzz_string((struct text){host + 1, (size_t)(end - host) - 1}),
                     &address) == 1 &&
           IN6_IS_ADDR_LOOPBACK(&address);
}

static struct text next_header(struct text *rest)
{
    struct text line = text_split(rest, '|');
    char *string = line.data ? fuzz_string(line) : NULL;
    if (string)
        string[strcspn(string, "\n")] = '\0'; // that would have ended the header
    return text_of(string);
}

void fuzz(struct text input)
{
    static const struct config config = {.cors_origins = {{TEXT_INIT(LISTED)}, 1}};
    struct call call = {.api = &(struct api){.config = &config}};
    struct fake_request fake = {.request.state = &call};
    struct text *headers = fake.request.headers;
    struct text host = headers[HEADER_HOST] = next_header(&input);
    struct text origin = headers[HEADER_ORIGIN] = next_header(&input);
    headers[HEADER_PREFLIGHT_METHOD] = headers[HEADER_PREFLIGHT_HEADERS] = next_header(&input);
    bool is_preflight = headers[HEADER_PREFLIGHT_METHOD].data;
    fake.request.method = is_preflight ? METHOD_OPTIONS : METHOD_PUT;
    CHECK(access_admit(&fake.request, ACCESS_WRITE) == !fake.request.status);

    bool is_local = !host.length || is_loopback(host.data);
    bool is_listed = origin.data && strcasecmp(origin.data, LISTED) == 0;
    const char *colon = origin.data ? strchr(origin.data, ':') : NULL;
    bool is_own = colon && strcasecmp(colon, fuzz_format("://%s", host.data).data) == 0;
    bool is_allowed = is_local && (!origin.data || is_listed || is_own);
    CHECK(fake.request.status == (!is_allowed ? 403 : is_listed && is_preflight ? 204 : 0));
    CHECK(fake.allowed_origin == (is_local && is_listed ? origin.data : NULL));
}
