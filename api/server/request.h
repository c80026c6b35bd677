// A request as the routes see it, whatever protocol carries it. Only its own worker touches it.
//
// A route runs as a chain of steps. Each step ends by doing one of three things: it replies, it
// asks for the body, or it parks the request. A step must be short, since its worker serves other
// clients too.
#pragma once

#include <stdint.h>

#include "api/server/problem.h"
#include "service/base/buffer.h"
#include "service/base/waiter.h"

enum method {
    METHOD_GET,
    METHOD_HEAD,
    METHOD_PUT,
    METHOD_POST,
    METHOD_PATCH,
    METHOD_DELETE,
    METHOD_OPTIONS,
    METHOD_OTHER,
};

extern const char *const method_names[];

enum header {
    HEADER_HOST,
    HEADER_CONTENT_LENGTH,
    HEADER_CONTENT_TYPE,
    HEADER_AUTHORIZATION,
    HEADER_X_TTL,
    HEADER_X_LEASE,
    HEADER_IF_MATCH,
    HEADER_IF_NONE_MATCH,
    HEADER_ORIGIN,
    HEADER_CONTENT_ENCODING,
    HEADER_CONTENT_RANGE,
    HEADER_TRANSFER_ENCODING,
    HEADER_EXPECT,
    HEADER_LAST_EVENT_ID,
    HEADER_PREFLIGHT_METHOD,
    HEADER_PREFLIGHT_HEADERS,
    HEADER_RANGE,
    HEADER_IF_RANGE,
    HEADERS,
};

extern const struct text header_names[HEADERS];

#define BODY_UNSIZED UINT64_MAX

// Its texts live as long as it does, and each has a NUL after it.
struct request {
    enum method method;
    struct text path, query;      // still percent-encoded, and without the ? between them
    struct text headers[HEADERS]; // trimmed; no data when absent
    uint64_t body_length;         // as announced, or BODY_UNSIZED
    struct text key;              // set by a route that will use one, so that it can be prefetched
    bool is_on_unix_socket;
    unsigned worker;
    uint64_t started_us;
    unsigned status;       // 0 until there is a reply
    struct buffer body;    // see request_read_body
    struct buffer output;  // see reply_output and reply_stream
    struct waiter *waiter; // see request_wait; it is reset before each step, and before the end
    void *state;           // the handler's `state_size` bytes, not cleared between requests
};

typedef void request_step(struct request *request);

// Names and values are still percent-encoded, but each + has become a space. A parameter with no
// "=" has an empty value. The visitor returns false to stop.
typedef bool parameter_visitor(void *context, struct text name, struct text value);
void request_each_parameter(const struct request *request, parameter_visitor *visit, void *context);

// ---- The body. The first step runs when only the head has arrived.

// Runs `next` once the request is complete, and discards any body.
void request_skip_body(struct request *request, request_step *next);

struct body_rules {
    size_t limit;
    enum problem too_large;
    const char *advice; // completes the message for a body over the limit
    unsigned copies;    // how many times its size the route will hold at once
};

// Runs `next` with the body in `request->body`, and a NUL after it. The route may take that buffer,
// and leave zeroes. Otherwise it is freed after the step that replies.
void request_read_body(struct request *request, struct body_rules rules, request_step *next);

// ---- Parking. After one of these the step returns. `next` must expect to find nothing changed.

// Runs `next` when the waiter is woken, at the steady time `until_ms` (or CLOCK_NEVER), or when the
// server starts to stop. If the client leaves first the request just ends, even if its waiter has
// been woken: whoever wakes only one waiter must then pass the turn on.
void request_wait(struct request *request, uint64_t until_ms, request_step *next);
// The same for work that must finish. It goes on although the client has left, and the stop does
// not wake it. Only a stop that runs out of time ends it unfinished. A brief one is very cheap.
void request_await(struct request *request, uint64_t until_ms, request_step *next);
// Runs `next` in a later slice, after other clients. It too goes on although the client has left.
void request_yield(struct request *request, request_step *next);
// Whether a step that loops should yield now. The step's first call starts its slice.
bool request_slice_is_over(struct request *request);
bool request_is_stopping(const struct request *request);

// ---- The overload budget. A request has one share, which covers its body too.

// Sets the share if there is room now.
bool request_try_reserve(struct request *request, size_t bytes);
// The same, but on false the step must return: the request is waiting to run `retry`, or has been
// answered 503.
bool request_reserve(struct request *request, size_t bytes, request_step *retry);

// ---- Replying, with any status from 200 on

// Adds a header to the reply that follows. Both strings must last until that call has returned.
void reply_header(struct request *request, const char *name, const char *value);
// Adds the type and the caching, and headers that forbid a browser to guess another type and
// another site to embed the body.
void reply_label(struct request *request, const char *content_type, const char *cache_control);
// The body is borrowed, and must last until the request's end. HEAD and 304 send only its length.
void reply(struct request *request, unsigned status, struct text body);
// The body is `request->output`.
void reply_output(struct request *request, unsigned status, const char *content_type);

// Says what was wrong and how to put it right. Always returns false.
bool reply_problem(struct request *request, enum problem problem, const char *format, ...)
    PRINTF_LIKE(3);
// The same with more members, which are JSON of at most 255 bytes: "\"stored\":%zu,\"kept\":%zu".
void reply_problem_with(struct request *request, enum problem problem, const char *detail,
                        const char *members_format, ...) PRINTF_LIKE(4);
bool reply_out_of_memory(struct request *request);

// What a stream's step should append at most, so that it needs no share of the budget.
#define STREAM_BLOCK_BYTES (32 * KIB)

// A 200 with no end, which starts with `request->output`. Whenever that has been sent, `more` runs:
// it appends to it, or parks, or does neither, which ends the stream. Not for HEAD.
void reply_stream(struct request *request, const char *content_type, request_step *more);
