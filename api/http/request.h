// A request as the routes see it. Only its own worker's thread touches it.
//
// A route runs as a chain of steps. Each step ends by doing one of three things: it replies, it
// asks for the body, or it waits. A step must be short, since its worker serves other clients too.
#pragma once

#include <stdint.h>

#include "api/http/problem.h"
#include "service/base/buffer.h"
#include "service/cache/entry.h"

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
    HEADERS,
};

extern const struct text header_names[HEADERS];

#define BODY_CHUNKED UINT64_MAX

// Its texts live as long as it does.
struct request {
    enum method method;
    struct text path;             // still percent-encoded, without the query
    struct text headers[HEADERS]; // trimmed; no data when absent
    uint64_t body_length;         // as announced, or BODY_CHUNKED
    struct text key;              // set by a route that will use one, so that it can be prefetched
    bool is_on_unix_socket;
    unsigned worker;
    uint64_t started_us;
    unsigned status;      // 0 until there is a reply
    struct buffer body;   // see request_read_body
    struct buffer output; // see reply_output and reply_stream
    void *state;          // the handler's `state_size` bytes, not cleared between requests
};

typedef void request_step(struct request *request);

// Names and values are still percent-encoded, but each + has become a space. A parameter with no
// "=" has an empty value. The visitor returns false to stop.
typedef bool parameter_visitor(void *context, struct text name, struct text value);
void request_each_parameter(struct request *request, parameter_visitor *visit, void *context);

// ---- Going on. The first step runs when only the head has arrived.

// Runs `next` once the request is complete, and discards any body.
void request_skip_body(struct request *request, request_step *next);

struct body_rules {
    size_t limit;
    enum problem too_large;
    const char *advice; // completes the message for a body over the limit
    size_t headroom;    // bytes to leave in front of it
    unsigned copies;    // how many times its size the route will hold at once
};

// Runs `next` with the headroom and the body in `request->body`, and a NUL after them. The step may
// take that block, by clearing `data`.
void request_read_body(struct request *request, struct body_rules rules, request_step *next);

// What a request can wait for, as bits. Steps must expect to run when nothing has changed.
#define TOPIC_EVENTS ((uint64_t)1 << 0)
#define TOPIC_BUDGET ((uint64_t)1 << 1)
#define TOPIC_FREED ((uint64_t)1 << 2) // for the workers themselves: many entries have been freed
#define TOPIC_LEASE(key_hash) ((uint64_t)8 << (key_hash) % 61)
#define TOPIC_ALL_LEASES (~(uint64_t)7)

// Runs `next` when one of the topics is signalled, at the steady time `until_ms`, or when the
// server starts to stop. If the client hangs up first, the request just ends.
void request_wait(struct request *request, uint64_t topics, uint64_t until_ms, request_step *next);
// Repeats `work` until it returns false, in slices between which other clients are served. Then
// runs `next`. The work is finished even if the client hangs up.
void request_work(struct request *request, bool (*work)(struct request *), request_step *next);
bool request_is_stopping(const struct request *request);

// Sets this request's share of the overload budget. On false the step must return: the request is
// waiting to run `retry`, or has been answered 503.
bool request_reserve(struct request *request, size_t bytes, request_step *retry);

// ---- Replying

// Adds a header to the reply that follows. Both strings must last until then.
void reply_header(struct request *request, const char *name, const char *value);
// The body must last as long as the request.
void reply(struct request *request, unsigned status, struct text body);
// The body is `request->output`.
void reply_output(struct request *request, unsigned status, const char *content_type);
// The body is the entry's value, sent with no copy. Takes over the caller's reference.
void reply_entry(struct request *request, unsigned status, struct entry *entry);
// Says what was wrong and how to put it right. Always returns false.
bool reply_problem(struct request *request, enum problem problem, const char *format, ...)
    PRINTF_LIKE(3);
// The same, with a number as an extra member of the problem.
void reply_problem_with(struct request *request, enum problem problem, const char *detail,
                        const char *member, uint64_t number);
bool reply_out_of_memory(struct request *request);

// The most that a stream sends in one turn of its worker's loop. Each stream holds a block of it.
#define STREAM_BLOCK_BYTES (32 * KIB)

// A 200 with no end, which starts with `request->output`. Whenever that has been sent, `more` runs:
// it appends to it, or waits, or does neither, which ends the stream. Not for HEAD, whose
// connection it would close.
void reply_stream(struct request *request, const char *content_type, request_step *more);
