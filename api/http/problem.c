// Errors, in the format of RFC 9457.
#include <microhttpd.h>
#include <stdarg.h>
#include <stdio.h>

#include "api/http/request.h"
#include "api/json/writer.h"

#define DETAIL_MAX 512

static const struct {
    unsigned status;
    const char *code;
} problems[] = {
#define PROBLEM_ROW(name, status, code) {status, code},
    EACH_PROBLEM(PROBLEM_ROW)
#undef PROBLEM_ROW
};

void reply_problem_with(struct request *request, enum problem problem, const char *detail,
                        const char *member, uint64_t number)
{
    unsigned status = problems[problem].status;
    struct buffer *out = &request->output;
    *out = (struct buffer){.data = out->data, .capacity = out->capacity};
    buffer_append(out, TEXT("{\"status\":"));
    json_unsigned(out, status);
    buffer_append(out, TEXT(",\"title\":"));
    json_string(out, text_of(MHD_get_reason_phrase_for(status)));
    buffer_append(out, TEXT(",\"code\":"));
    json_string(out, text_of(problems[problem].code));
    buffer_append(out, TEXT(",\"detail\":"));
    json_string(out, text_of(detail));
    if (member) {
        buffer_printf(out, ",\"%s\":", member);
        json_unsigned(out, number);
    }
    buffer_append(out, TEXT("}\n"));

    if (status == MHD_HTTP_SERVICE_UNAVAILABLE)
        reply_header(request, "Retry-After", "1");
    reply_output(request, status, "application/problem+json");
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
    reply_problem_with(request, problem, detail, NULL, 0);
    return false;
}

bool reply_out_of_memory(struct request *request)
{
    return reply_problem(request, PROBLEM_OUT_OF_MEMORY,
                         "The service could not get memory for this request. Try again.");
}
