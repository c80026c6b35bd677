#include "api/server/head.h"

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
    [HEADER_RANGE] = TEXT_INIT("Range"),
    [HEADER_IF_RANGE] = TEXT_INIT("If-Range"),
};

// Each piece also counts one byte, for whatever parts it from the next. That pays for its NUL.
static bool count(struct head *head, size_t length)
{
    head->bytes += length + 1;
    head->is_too_large |= head->bytes > HEAD_BYTES_MAX;
    return !head->is_too_large;
}

// Copies never move, so the overflow is made large enough for any head at once.
static char *keep(struct head *head, struct text text)
{
    char *copy;
    if (text.length < sizeof head->room - head->room_used) {
        copy = head->room + head->room_used;
        head->room_used += text.length + 1;
    } else if (head->overflow.data || buffer_resize(&head->overflow, HEAD_BYTES_MAX)) {
        copy = head->overflow.data + head->overflow.length;
        head->overflow.length += text.length + 1;
    } else {
        head->lacks_memory = true;
        return NULL;
    }
    *text_copy(copy, text) = '\0';
    return copy;
}

static struct text keep_text(struct head *head, struct text text)
{
    const char *copy = keep(head, text);
    return (struct text){copy, copy ? text.length : 0};
}

void head_set_method(struct head *head, struct request *request, struct text method)
{
    count(head, method.length);
    request->method = 0;
    while (request->method < METHOD_OTHER &&
           !text_equals(method, text_of(method_names[request->method])))
        request->method++;
}

void head_set_authority(struct head *head, struct text authority)
{
    if (count(head, authority.length))
        head->authority = keep_text(head, authority);
}

// A proxy may send "http://host/path?query". Returns what follows the host.
static struct text take_authority(struct head *head, struct text target)
{
    struct text rest = target;
    struct text scheme = text_split(&rest, ':');
    if (!text_starts_with(rest, TEXT("//")) || memchr(scheme.data, '?', scheme.length))
        return target;
    rest = text_skip(rest, 2);
    size_t length = 0;
    while (length < rest.length && rest.data[length] != '/' && rest.data[length] != '?')
        length++;
    head_set_authority(head, (struct text){rest.data, length});
    return text_skip(rest, length);
}

void head_set_target(struct head *head, struct request *request, struct text target)
{
    if (!text_starts_with(target, TEXT("/")))
        target = take_authority(head, target);
    char *copy = count(head, target.length) ? keep(head, target) : NULL;
    if (!copy)
        return;
    request->query = (struct text){copy, target.length};
    request->path = text_split(&request->query, '?');
    copy[request->path.length] = '\0';
    for (size_t i = request->path.length; i < target.length; i++)
        if (copy[i] == '+')
            copy[i] = ' ';
}

// The lines of a list header are one list (RFC 9110, 5.3).
static struct text join_lines(struct head *head, struct buffer *list, struct text first,
                              struct text more)
{
    if (!list->data)
        buffer_append(list, first);
    buffer_append(list, TEXT(","));
    buffer_append(list, more);
    char *end = buffer_room(list, 1);
    if (end)
        *end = '\0';
    head->lacks_memory |= list->failure != BUFFER_OK;
    return buffer_text(list);
}

void head_add_header(struct head *head, struct request *request, struct text name,
                     struct text value)
{
    // HTTP/2 sends each cookie as a header of its own, which must not make them count for more.
    bool is_cookie = text_matches(name, TEXT("Cookie"));
    if (!count(head, (is_cookie ? 0 : name.length) + value.length) || is_cookie)
        return;
    enum header header = 0;
    while (header < HEADERS && !text_matches(header_names[header], name))
        header++;
    if (header == HEADERS)
        return;

    struct text *known = &request->headers[header];
    // A coding is compared as it stands, since a library may not trim it either.
    if (header != HEADER_TRANSFER_ENCODING)
        value = text_trim(value);
    if (!known->data)
        *known = keep_text(head, value);
    else if (header == HEADER_CONTENT_LENGTH || header == HEADER_TRANSFER_ENCODING)
        head->bad_framing = "Content-Length or Transfer-Encoding is repeated";
    else if (header == HEADER_IF_MATCH || header == HEADER_IF_NONE_MATCH)
        *known = join_lines(head, &head->joined_lists[header == HEADER_IF_MATCH], *known, value);
    else if (!text_equals(*known, value))
        head->repeated = header_names[header].data;
}

// Framing that two parsers could read differently is refused, although a library may accept it.
static const char *read_body_length(struct request *request)
{
    struct text length = request->headers[HEADER_CONTENT_LENGTH];
    struct text coding = request->headers[HEADER_TRANSFER_ENCODING];
    if (length.data && coding.data)
        return "The request has both Content-Length and Transfer-Encoding";
    if (coding.data && !text_matches(coding, TEXT("chunked")))
        return "The only Transfer-Encoding is \"chunked\"";
    if (coding.data)
        request->body_length = BODY_UNSIZED;
    else if (length.data && (!units_parse_unsigned(length, &request->body_length) ||
                             request->body_length == BODY_UNSIZED))
        return "Content-Length is not a number of bytes";
    return NULL;
}

void head_finish(struct head *head, struct request *request)
{
    if (head->authority.data)
        request->headers[HEADER_HOST] = head->authority;
    if (!request->path.length)
        request->path = TEXT("/");
    head->bad_framing = head->bad_framing ?: read_body_length(request);
    // The header that says where the request ends may be among those that were not kept.
    if (head->bad_framing || head->is_too_large || head->lacks_memory)
        request->body_length = BODY_UNSIZED;
}

size_t head_extra_bytes(const struct head *head)
{
    return head->overflow.capacity + head->joined_lists[0].capacity +
           head->joined_lists[1].capacity;
}

void head_free(struct head *head)
{
    struct buffer *buffers[] = {&head->overflow, &head->joined_lists[0], &head->joined_lists[1]};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        if (buffers[i]->data)
            buffer_free(buffers[i]);
}

void request_each_parameter(const struct request *request, parameter_visitor *visit, void *context)
{
    for (struct text rest = request->query; rest.length;) {
        struct text value = text_split(&rest, '&');
        struct text name = text_split(&value, '=');
        bool is_stray_ampersand = name.length == 0 && !value.data;
        if (!is_stray_ampersand && !visit(context, name, value.data ? value : TEXT("")))
            return;
    }
}
