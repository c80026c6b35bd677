#include "api/http1/fields.h"

#include <microhttpd.h>
#include <stdio.h>

void fields_append(struct buffer *out, const struct exchange *exchange)
{
    for (unsigned i = 0; i < exchange->reply.header_count; i++) {
        const struct reply_header *header = &exchange->reply_headers[i];
        buffer_append(out, header->name);
        buffer_append(out, TEXT(": "));
        buffer_append(out, header->value);
        buffer_append(out, TEXT("\r\n"));
    }
}

struct text fields_preamble(char out[FIELDS_PREAMBLE_MAX], const struct exchange *exchange,
                            bool closes)
{
    unsigned status = exchange->request.status;
    int length = snprintf(out, FIELDS_PREAMBLE_MAX, "HTTP/1.1 %u %.40s\r\n%s", status,
                          MHD_get_reason_phrase_for(status), closes ? "Connection: close\r\n" : "");
    if (status != MHD_HTTP_NO_CONTENT)
        length += snprintf(out + length, FIELDS_PREAMBLE_MAX - (size_t)length,
                           "Content-Length: %zu\r\n", exchange->reply.body.length);
    return (struct text){out, (size_t)length};
}
