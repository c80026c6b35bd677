// Requests through libcurl. Each thread keeps its own connection alive. None of these fails a
// test: a request that got no reply has status 0, and curl's message as its body.
#pragma once

#include "tests/support/server.h"

#include <cJSON.h>
#include <curl/curl.h>

struct request {
    const char *method;
    const char *path; // Sent as it is.
    const char *body;
    size_t size;            // Of the body; 0 means strlen.
    const char *headers[6]; // "Name: value". "Name:" drops one of curl's, "Name;" is empty.
};

struct reply {
    const char *method;
    const char *path;
    int status;
    const char *head; // The status line and headers.
    const char *body; // With a NUL after it.
    size_t size;
};

// PUT(server, "/keys/a", .body = "1", .headers = {"If-None-Match: *"})
#define HTTP(server, verb, ...)                                                                    \
    http_send(server, &(struct request){.method = (verb), .path = __VA_ARGS__})
#define GET(server, ...) HTTP(server, "GET", __VA_ARGS__)
#define HEAD(server, ...) HTTP(server, "HEAD", __VA_ARGS__)
#define PUT(server, ...) HTTP(server, "PUT", __VA_ARGS__)
#define POST(server, ...) HTTP(server, "POST", __VA_ARGS__)
#define PATCH(server, ...) HTTP(server, "PATCH", __VA_ARGS__)
#define DELETE(server, ...) HTTP(server, "DELETE", __VA_ARGS__)

const struct reply *http_send(const struct server *server, const struct request *request);
// Closes this thread's connections.
void http_disconnect(void);
// Sets up `curl` for a request, for callers that drive the transfer themselves.
void http_prepare(CURL *curl, const struct server *server, const struct request *request);

// NULL if absent.
const char *reply_header(const struct reply *reply, const char *name);
// NULL unless the body is JSON.
const cJSON *reply_json(const struct reply *reply);
// UTF-8 with no NUL.
bool reply_is_text(const struct reply *reply);
