// The request line and the headers. Framing that two parsers could read differently is refused,
// because libmicrohttpd accepts some of it.
#include "api/http/worker.h"
#include "service/base/units.h"

const char *const method_names[] = {"GET",   "HEAD",   "PUT",     "POST",
                                    "PATCH", "DELETE", "OPTIONS", "other"};

const struct text header_names[HEADERS] = {
    [HEADER_HOST] = TEXT_INIT("Host"),
    [HEADER_CONTENT_LENGTH] = TEXT_INIT("Content-Length"),
    [HEADER_CONTENT_TYPE] = TEXT_INIT("Content-Type"),
    [HEADER_AUTHORIZATION] = TEXT_INIT("Authorization"),
    [HEADER_X_TTL] = TEXT_INIT("X-TTL"),
    [HEADER_X_LEASE] = TEXT_INIT("X-Lease"),
    [HEADER_IF_MATCH] = TEXT_INIT("If-Match"),
    [HEADER_IF_NONE_MATCH] = TEXT_INIT("If-None-Match"),
    [HEADER_ORIGIN] = TEXT_INIT("Origin"),
    [HEADER_CONTENT_ENCODING] = TEXT_INIT("Content-Encoding"),
    [HEADER_CONTENT_RANGE] = TEXT_INIT("Content-Range"),
    [HEADER_TRANSFER_ENCODING] = TEXT_INIT("Transfer-Encoding"),
    [HEADER_EXPECT] = TEXT_INIT("Expect"),
    [HEADER_LAST_EVENT_ID] = TEXT_INIT("Last-Event-ID"),
    [HEADER_PREFLIGHT_METHOD] = TEXT_INIT("Access-Control-Request-Method"),
    [HEADER_PREFLIGHT_HEADERS] = TEXT_INIT("Access-Control-Request-Headers"),
};

struct reading {
    struct request *request;
    const char *bad_framing;
    const char *repeated; // the name of a header that came with two values
    bool lacks_memory;
};

// The lines of a list header are one list (RFC 9110, 5.3).
static struct text join_lines(struct reading *reading, enum header header, struct text more)
{
    struct exchange *exchange = &connection_of(reading->request)->exchange;
    struct buffer *list = &exchange->joined_lists[header == HEADER_IF_MATCH];
    if (!list->data)
        buffer_append(list, reading->request->headers[header]);
    buffer_append(list, TEXT(","));
    buffer_append(list, more);
    reading->lacks_memory |= list->failure != BUFFER_OK;
    return buffer_text(list);
}

static enum MHD_Result read_header(void *context, enum MHD_ValueKind kind, const char *name,
                                   size_t name_length, const char *value, size_t value_length)
{
    (void)kind;
    struct reading *reading = context;
    for (size_t i = 0; i < name_length; i++)
        if ((unsigned char)name[i] <= ' ')
            reading->bad_framing = "A header's name holds white space";
    // Version 0.9 appends a folded line to a copy of the name, which then lies after the value:
    // "Content-: 5" and " Length" would make a Content-Length. Version 1.0 unfolds properly.
    if (value && (uintptr_t)value < (uintptr_t)name)
        reading->bad_framing = "A header is folded over two lines";
    enum header header = 0;
    while (header < HEADERS &&
           !text_matches(header_names[header], (struct text){name, name_length}))
        header++;
    if (header == HEADERS)
        return MHD_YES;

    struct text *known = &reading->request->headers[header];
    struct text text = {value ?: "", value_length};
    // The daemon compares the coding as it stands, so it must be seen here in the same way.
    if (header != HEADER_TRANSFER_ENCODING)
        text = text_trim(text);
    if (known->data && (header == HEADER_CONTENT_LENGTH || header == HEADER_TRANSFER_ENCODING))
        reading->bad_framing = "Content-Length or Transfer-Encoding is repeated";
    else if (known->data && (header == HEADER_IF_MATCH || header == HEADER_IF_NONE_MATCH))
        text = join_lines(reading, header, text);
    else if (known->data && !text_equals(*known, text))
        reading->repeated = header_names[header].data;
    *known = text;
    return MHD_YES;
}

static const char *read_body_length(struct request *request, bool is_http_1_0)
{
    struct text length = request->headers[HEADER_CONTENT_LENGTH];
    struct text coding = request->headers[HEADER_TRANSFER_ENCODING];
    if (length.data && coding.data)
        return "The request has both Content-Length and Transfer-Encoding";
    if (coding.data && (is_http_1_0 || !text_matches(coding, TEXT("chunked"))))
        return "The only Transfer-Encoding is \"chunked\", in HTTP/1.1";
    if (coding.data)
        request->body_length = BODY_CHUNKED;
    else if (length.data && (!units_parse_unsigned(length, &request->body_length) ||
                             request->body_length == BODY_CHUNKED))
        return "Content-Length is not a number of bytes";
    return NULL;
}

// In "GET http://host/path", which a proxy may send, the host stands in for the Host header.
static void read_target(struct request *request, struct text target)
{
    request->path = target;
    const char *scheme_end = target.data[0] == '/' ? NULL : strstr(target.data, "://");
    if (!scheme_end)
        return;
    const char *host = scheme_end + strlen("://"), *path = strchrnul(host, '/');
    request->headers[HEADER_HOST] = (struct text){host, (size_t)(path - host)};
    request->path = text_of(*path ? path : "/");
}

void head_read(struct connection *connection, const char *url, const char *method,
               const char *version)
{
    struct request *request = &connection->exchange.request;
    while (request->method < METHOD_OTHER && strcmp(method, method_names[request->method]) != 0)
        request->method++;
    struct reading reading = {.request = request};
    MHD_get_connection_values_n(connection->handle, MHD_HEADER_KIND, read_header, &reading);
    read_target(request, text_of(url));

    bool is_http_1_0 = strcmp(version, MHD_HTTP_VERSION_1_0) == 0;
    const char *bad_framing = reading.bad_framing ?: read_body_length(request, is_http_1_0);
    if (bad_framing) {
        // Where this request ends is unknown, so the connection must not carry another.
        request->body_length = BODY_CHUNKED;
        reply_problem(request, PROBLEM_BAD_FRAMING,
                      "%s. Send one Content-Length, or Transfer-Encoding: chunked.", bad_framing);
    } else if (reading.lacks_memory) {
        reply_out_of_memory(request);
    } else if (reading.repeated) {
        reply_problem(request, PROBLEM_BAD_HEADER,
                      "%s was sent twice with different values. Send it once.", reading.repeated);
    } else if (!request->headers[HEADER_HOST].data && !is_http_1_0) {
        reply_problem(request, PROBLEM_BAD_HEADER, "HTTP/1.1 needs a Host header. Send one.");
    }
}

struct parameter_walk {
    parameter_visitor *visit;
    void *context;
};

static enum MHD_Result visit_parameter(void *context, enum MHD_ValueKind kind, const char *name,
                                       size_t name_length, const char *value, size_t value_length)
{
    (void)kind;
    const struct parameter_walk *walk = context;
    bool is_stray_ampersand = name_length == 0 && !value;
    return is_stray_ampersand || walk->visit(walk->context, (struct text){name, name_length},
                                             (struct text){value ?: "", value_length})
               ? MHD_YES
               : MHD_NO;
}

void request_each_parameter(struct request *request, parameter_visitor *visit, void *context)
{
    MHD_get_connection_values_n(connection_of(request)->handle, MHD_GET_ARGUMENT_KIND,
                                visit_parameter, &(struct parameter_walk){visit, context});
}
