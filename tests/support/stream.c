#include "tests/support/support.h"

#include <stdlib.h>
#include <string.h>

struct buffer {
    char *bytes; // NUL-terminated
    size_t size;
    size_t taken;
};

struct stream {
    CURLM *multi;
    CURL *curl;
    struct buffer head;
    struct buffer body;
    struct reply reply;
    bool done;
    CURLcode result;
};

static size_t append(char *bytes, size_t one, size_t size, void *argument)
{
    struct buffer *buffer = argument;
    char *grown = realloc(buffer->bytes, buffer->size + size * one + 1);
    if (!grown)
        return 0;
    buffer->bytes = grown;
    *(char *)mempcpy(grown + buffer->size, bytes, size) = '\0';
    buffer->size += size;
    return size;
}

// Transfers until the buffer holds `mark`, and takes all up to and including it.
static char *take_through(struct stream *stream, struct buffer *buffer, const char *mark)
{
    double give_up_at = now_ms() + PATIENCE_MS;
    for (bool first = true;; first = false) {
        char *start = buffer->bytes + buffer->taken;
        // Not strstr, which under a sanitizer measures the whole backlog on every call.
        char *end = memchr(start, *mark, buffer->size - buffer->taken);
        while (end && strncmp(end, mark, strlen(mark)) != 0)
            end = memchr(end + 1, *mark, (size_t)(buffer->bytes + buffer->size - end - 1));
        if (end) {
            size_t length = (size_t)(end - start) + strlen(mark);
            buffer->taken += length;
            return memcpy(scratch_alloc(length), start, length);
        }
        if (stream->done || now_ms() > give_up_at)
            return NULL;
        buffer->size -= buffer->taken;
        buffer->taken = 0;
        memmove(buffer->bytes, start, buffer->size + 1);

        int count;
        if (!first)
            curl_multi_poll(stream->multi, NULL, 0, 2, NULL); // it may hold HTTP/2 frames already
        curl_multi_perform(stream->multi, &count);
        CURLMsg *finished = curl_multi_info_read(stream->multi, &count);
        if (finished) {
            stream->done = true;
            stream->result = finished->data.result;
        }
    }
}

static void release(void *argument)
{
    struct stream *stream = argument;
    stream_close(stream);
    free(stream->head.bytes);
    free(stream->body.bytes);
}

struct stream *stream_request(const struct server *server, const struct request *request)
{
    struct stream *stream = scratch_alloc(sizeof *stream);
    stream->head.bytes = strdup("");
    stream->body.bytes = strdup("");
    stream->multi = curl_multi_init();
    stream->curl = curl_easy_init();
    http_prepare(stream->curl, server, request);
    scratch_keep(stream, release);
    curl_easy_setopt(stream->curl, CURLOPT_HEADERFUNCTION, append);
    curl_easy_setopt(stream->curl, CURLOPT_HEADERDATA, &stream->head);
    curl_easy_setopt(stream->curl, CURLOPT_WRITEFUNCTION, append);
    curl_easy_setopt(stream->curl, CURLOPT_WRITEDATA, &stream->body);
    curl_multi_add_handle(stream->multi, stream->curl);

    const char *head = take_through(stream, &stream->head, "\r\n\r\n");
    long status = 0;
    curl_easy_getinfo(stream->curl, CURLINFO_RESPONSE_CODE, &status);
    stream->reply = (struct reply){"GET", request->path, (int)status, head ? head : "", "", 0};
    return stream;
}

struct stream *stream_subscribe(const struct server *server, const char *query)
{
    struct stream *stream = stream_open(server, text("/events?%s", query));
    assert_event(stream, "ready");
    return stream;
}

const struct reply *stream_reply(const struct stream *stream)
{
    return &stream->reply;
}

const struct message *stream_next(struct stream *stream)
{
    char *lines = take_through(stream, &stream->body, "\n\n");
    if (!lines)
        return NULL;
    struct message *message = scratch_alloc(sizeof *message);
    *message = (struct message){.id = "", .event = "", .data = "", .retry = ""};
    while (lines) {
        char *value = strsep(&lines, "\n");
        const char *name = strsep(&value, ":");
        const char **field = strcmp(name, "id") == 0      ? &message->id
                             : strcmp(name, "event") == 0 ? &message->event
                             : strcmp(name, "data") == 0  ? &message->data
                             : strcmp(name, "retry") == 0 ? &message->retry
                                                          : NULL;
        if (field && value)
            *field = value + (*value == ' ');
    }
    message->json = json_parse(message->data);
    return message;
}

const struct message *stream_expect(const char *file, int line, struct stream *stream,
                                    const char *event)
{
    check_status(file, line, &stream->reply, 200);
    double give_up_at = now_ms() + PATIENCE_MS;
    const struct message *message = stream_next(stream);
    while (message && (!*message->event || strcmp(message->event, "heartbeat") == 0) &&
           now_ms() < give_up_at)
        message = stream_next(stream);
    if (!message)
        check_failed(file, line, "expected the event %s, got none", event);
    if (strcmp(message->event, event) != 0 || !message->json)
        check_failed(file, line, "expected the event %s, got \"%s\" with %s", event, message->event,
                     message->data);
    return message;
}

bool stream_ended(const struct stream *stream)
{
    return stream->done && stream->result == CURLE_OK;
}

void stream_close(struct stream *stream)
{
    if (!stream->curl)
        return;
    curl_multi_remove_handle(stream->multi, stream->curl);
    curl_easy_cleanup(stream->curl);
    curl_multi_cleanup(stream->multi);
    stream->curl = NULL;
    stream->done = true;
    stream->result = CURLE_ABORTED_BY_CALLBACK;
}
