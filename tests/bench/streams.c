#include "tests/bench/streams.h"

#include <err.h>

#include "service/base/macros.h"

#define FIELDS_MAX 16
#define FRAME_BYTES_MAX (17 * KIB)

static void require(ssize_t result)
{
    if (result < 0)
        errx(1, "HTTP/2: %s", nghttp2_strerror((int)result));
}

static int note_status(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                       size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
                       void *context)
{
    (void)name_length, (void)flags, (void)context;
    if (*name == ':') {
        struct stream *stream = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
        *text_copy(text_copy(stream->reply.head, TEXT("HTTP/1.1 ")),
                   (struct text){(const char *)value, value_length}) = '\0';
    }
    return 0;
}

static int count_body(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data,
                      size_t length, void *context)
{
    (void)flags, (void)data, (void)context;
    ((struct stream *)nghttp2_session_get_stream_user_data(session, id))->reply.received += length;
    return 0;
}

static int end_stream(nghttp2_session *session, int32_t id, uint32_t code, void *context)
{
    const struct streams *streams = context;
    struct stream *stream = nghttp2_session_get_stream_user_data(session, id);
    if (code)
        errx(1, "a stream was reset: %s", nghttp2_http2_strerror(code));
    reply_judge(&stream->reply, streams->rules);
    streams->answered(stream);
    return 0;
}

void streams_open(struct streams *streams, struct wire wire, const struct reply_rules *rules,
                  void (*answered)(struct stream *stream))
{
    static const nghttp2_settings_entry window = {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, 16 * MIB};
    streams->wire = wire;
    streams->rules = rules;
    streams->answered = answered;
    nghttp2_session_callbacks *callbacks;
    require(nghttp2_session_callbacks_new(&callbacks));
    nghttp2_session_callbacks_set_on_header_callback(callbacks, note_status);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, count_body);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, end_stream);
    require(nghttp2_session_client_new(&streams->session, callbacks, streams));
    nghttp2_session_callbacks_del(callbacks);
    require(nghttp2_submit_settings(streams->session, 0, &window, 1));
    require(nghttp2_session_set_local_window_size(streams->session, 0, 0, 1 << 30));
}

static ssize_t give_body(nghttp2_session *session, int32_t id, uint8_t *out, size_t room,
                         uint32_t *flags, nghttp2_data_source *source, void *context)
{
    (void)session, (void)id, (void)context;
    struct text *parts = ((struct stream *)source->ptr)->parts;
    struct text *part = parts[0].length ? &parts[0] : &parts[1];
    size_t length = MIN(room, part->length);
    memcpy(out, part->data, length);
    *part = text_skip(*part, length);
    *flags = parts[0].length + parts[1].length ? 0 : NGHTTP2_DATA_FLAG_EOF;
    return (ssize_t)length;
}

static nghttp2_nv field(struct text name, struct text value)
{
    return (nghttp2_nv){(uint8_t *)name.data, (uint8_t *)value.data, name.length, value.length, 0};
}

void streams_submit(struct streams *streams, struct stream *stream)
{
    struct text *rest = &stream->parts[0], line = text_split(rest, '\n');
    nghttp2_nv fields[FIELDS_MAX];
    size_t count = 0;
    fields[count++] = field(TEXT(":method"), text_split(&line, ' '));
    fields[count++] = field(TEXT(":path"), text_split(&line, ' '));
    fields[count++] = field(TEXT(":scheme"), streams->wire.tls ? TEXT("https") : TEXT("http"));
    while ((line = text_trim(text_split(rest, '\n'))).length && count < FIELDS_MAX) {
        struct text name = text_split(&line, ':');
        fields[count++] =
            field(text_equals(name, TEXT("Host")) ? TEXT(":authority") : name, text_trim(line));
    }
    nghttp2_data_provider body = {{.ptr = stream}, give_body};
    bool has_body = stream->parts[0].length + stream->parts[1].length;
    require(nghttp2_submit_request(streams->session, NULL, fields, count, has_body ? &body : NULL,
                                   stream));
}

static void gather(struct streams *streams)
{
    streams->unsent_start = streams->unsent_end = 0;
    for (ssize_t length = 1;
         length && streams->unsent_end + FRAME_BYTES_MAX <= sizeof streams->unsent;) {
        const uint8_t *frame;
        require(length = nghttp2_session_mem_send(streams->session, &frame));
        text_copy(streams->unsent + streams->unsent_end,
                  (struct text){(const char *)frame, (size_t)length});
        streams->unsent_end += (size_t)length;
    }
}

bool streams_flush(struct streams *streams)
{
    for (size_t taken = 1; taken; streams->unsent_start += taken) {
        if (streams->unsent_start == streams->unsent_end)
            gather(streams);
        if (!streams->unsent_end)
            return true;
        struct iovec parts[2] = {
            {streams->unsent + streams->unsent_start, streams->unsent_end - streams->unsent_start}};
        taken = wire_send(streams->wire, parts);
    }
    return false;
}

void streams_receive(struct streams *streams, struct text bytes)
{
    require(nghttp2_session_mem_recv(streams->session, (const uint8_t *)bytes.data, bytes.length));
}
