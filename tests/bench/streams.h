// The load's side of HTTP/2. A request is given as HTTP/1.1 text, with a length if it has a body.
// Any failure, and a wrong reply, ends the process with a message.
#pragma once

#include <nghttp2/nghttp2.h>

#include "tests/bench/reply.h"
#include "tests/bench/wire.h"

struct stream;

// One connection's.
struct streams {
    struct wire wire;
    nghttp2_session *session;
    const struct reply_rules *rules;
    void (*answered)(struct stream *stream);
    char unsent[128 * 1024];
    size_t unsent_start, unsent_end;
};

// One request in flight. Its text is in two parts, of which the first holds the whole head.
struct stream {
    struct text parts[2];
    struct reply reply;
};

void streams_open(struct streams *streams, struct wire wire, const struct reply_rules *rules,
                  void (*answered)(struct stream *stream));
// Only queues it, so that the next flush writes all that are queued at once.
void streams_submit(struct streams *streams, struct stream *stream);
// False when the socket is full.
bool streams_flush(struct streams *streams);
void streams_receive(struct streams *streams, struct text bytes);
