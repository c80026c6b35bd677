// Errors, in the format of RFC 9457.
#include <stdarg.h>
#include <stdio.h>

#include "api/json/writer.h"
#include "api/server/request.h"
#include "service/base/check.h"

#define DETAIL_MAX 512
#define MEMBERS_MAX 256

static const struct {
    unsigned status;
    const char *code;
} problems[] = {
#define PROBLEM_ROW(name, status, code) {status, code},
    EACH_PROBLEM(PROBLEM_ROW)
#undef PROBLEM_ROW
};

static const char *title_of(unsigned status)
{
    // clang-format off
    switch (status) {
    case 400: return "Bad Request";
    case 401: return "Unauthorized";
    case 403: return "Forbidden";
    case 404: return "Not Found";
    case 405: return "Method Not Allowed";
    case 409: return "Conflict";
    case 412: return "Precondition Failed";
    case 413: return "Content Too Large";
    case 416: return "Range Not Satisfiable";
    case 429: return "Too Many Requests";
    case 431: return "Request Header Fields Too Large";
    case 503: return "Service Unavailable";
    case 507: return "Insufficient Storage";
    default: return status < 500 ? "Client Error" : "Server Error";
    }
    // clang-format on
}

static void send_problem(struct request *request, enum problem problem, const char *detail,
                         struct text members)
{
    unsigned status = problems[problem].status;
    struct buffer *out = &request->output;
    out->length = 0;
    out->failure = BUFFER_OK;
    buffer_append(out, TEXT("{\"status\":"));
    json_unsigned(out, status);
    buffer_append(out, TEXT(",\"title\":"));
    json_string(out, text_of(title_of(status)));
    buffer_append(out, TEXT(",\"code\":"));
    json_string(out, text_of(problems[problem].code));
    buffer_append(out, TEXT(",\"detail\":"));
    json_string(out, text_of(detail));
    if (members.length) {
        buffer_append(out, TEXT(","));
        buffer_append(out, members);
    }
    buffer_append(out, TEXT("}\n"));

    if (status == 503)
        reply_header(request, "Retry-After", "1");
    reply_output(request, status, "application/problem+json");
}

void reply_problem_with(struct request *request, enum problem problem, const char *detail,
                        const char *members_format, ...)
{
    char members[MEMBERS_MAX];
    va_list arguments;
    va_start(arguments, members_format);
    size_t length = (size_t)vsnprintf(members, sizeof members, members_format, arguments);
    va_end(arguments);
    CHECK(length < sizeof members);
    send_problem(request, problem, detail, (struct text){members, length});
}

bool reply_problem(struct request *request, enum problem problem, const char *format, ...)
{
    char detail[DETAIL_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    // It may quote a client's bytes, or have been cut inside a character.
    for (const char *at = detail; (at = text_find_binary(text_of(at)));)
        detail[at - detail] = '?';
    send_problem(request, problem, detail, TEXT(""));
    return false;
}

bool reply_out_of_memory(struct request *request)
{
    return reply_problem(request, PROBLEM_OUT_OF_MEMORY,
                         "The service could not get memory for this request. Try again.");
}
