// Making replies. A body is never copied: it is borrowed until the request has ended.
#include <time.h>

#include "api/server/exchange.h"
#include "service/base/check.h"
#include "service/base/clock.h"

void reply_header(struct request *request, const char *name, const char *value)
{
    struct exchange *exchange = exchange_of(request);
    CHECK(exchange->reply.header_count < REPLY_HEADERS_MAX);
    exchange->reply_headers[exchange->reply.header_count++] =
        (struct reply_header){text_of(name), text_of(value)};
}

void reply_label(struct request *request, const char *content_type, const char *cache_control)
{
    reply_header(request, "Content-Type", content_type);
    reply_header(request, "Cache-Control", cache_control);
    reply_header(request, "X-Content-Type-Options", "nosniff");
    reply_header(request, "Cross-Origin-Resource-Policy", "same-origin");
}

static struct text date_now(struct exchanges *home)
{
    if (home->loop->now >= home->date_expires) {
        uint64_t wall_ms = clock_wall_us() / 1000;
        struct tm utc;
        gmtime_r(&(time_t){(time_t)(wall_ms / 1000)}, &utc);
        strftime(home->date, sizeof home->date, "%a, %d %b %Y %H:%M:%S GMT", &utc);
        home->date_expires = home->loop->now + 1000 - wall_ms % 1000;
    }
    return text_of(home->date);
}

void reply(struct request *request, unsigned status, struct text body)
{
    struct exchange *exchange = exchange_of(request);
    CHECK(!request->status);
    request->status = status;
    exchange->reply.body = body;
    exchange->reply_headers[0] = (struct reply_header){TEXT("Date"), date_now(exchange->home)};
    if (!exchange->is_deserted)
        exchange->connection->transport->reply(exchange);
}

void reply_output(struct request *request, unsigned status, const char *content_type)
{
    struct exchange *exchange = exchange_of(request);
    if (!request->output.failure) {
        reply_label(request, content_type, "no-store");
        reply(request, status, buffer_text(&request->output));
    } else if (status < 400 && request->method <= METHOD_HEAD) {
        reply_out_of_memory(request);
    } else {
        // A write may have happened by now, and a 503 would tell the client to repeat it.
        request->status = status;
        if (!exchange->is_deserted)
            exchange->connection->transport->cancel(exchange);
    }
}

void reply_stream(struct request *request, const char *content_type, request_step *more)
{
    if (request->output.failure) {
        reply_out_of_memory(request);
        return;
    }
    reply_label(request, content_type, "no-store");
    reply_header(request, "X-Accel-Buffering", "no"); // or nginx holds events back
    exchange_of(request)->reply.more = more;
    reply(request, 200, TEXT(""));
}
