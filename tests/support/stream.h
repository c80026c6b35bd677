// A Server-Sent Events reader. It reads only when asked, so one left alone is a stalled client.
#pragma once

#include "tests/support/http.h"

struct stream;

// One message. A field that it lacks is "", and `json` is NULL unless the data is JSON.
struct message {
    const char *id;
    const char *event;
    const char *data;
    const char *retry;
    const cJSON *json;
};

// stream_open(server, "/events", .headers = {"Last-Event-ID: 7"}) returns once the headers are in.
#define stream_open(server, ...)                                                                   \
    stream_request(server, &(struct request){.method = "GET", .path = __VA_ARGS__})
struct stream *stream_request(const struct server *server, const struct request *request);
// Opens /events with this query, and reads its `ready`.
struct stream *stream_subscribe(const struct server *server, const char *query);
// The status and headers.
const struct reply *stream_reply(const struct stream *stream);
// The next message, heartbeats included. NULL at the end of the stream, or after PATIENCE_MS.
const struct message *stream_next(struct stream *stream);
// The next message that has a name and is no heartbeat. Fails the test unless it is `event`.
#define assert_event(stream, event) stream_expect(HERE, stream, event)
const struct message *stream_expect(const char *file, int line, struct stream *stream,
                                    const char *event);
// Whether the server has ended the stream, and properly.
bool stream_ended(const struct stream *stream);
// Hangs up. The end of the test does that too.
void stream_close(struct stream *stream);
