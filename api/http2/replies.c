// The frames of all a session's streams are gathered and written together, which is what makes a
// request cheaper than in HTTP/1. A body goes straight from its owner into that batch.
#include "api/http2/replies.h"

#include <ctype.h>

#include "api/server/flow.h"
#include "service/base/check.h"
#include "service/base/units.h"

#define FRAME_HEADER_BYTES 9
// A reply that needs more than one frame takes turns with the like, after those that do not.
#define LONG_REPLY_BYTES (16 * KIB)

// What is ready to be sent, and whether that is all that there will be.
static struct text peek_body(struct exchange *exchange, bool *is_last)
{
    if (!exchange->reply.more) {
        *is_last = true;
        return text_skip(exchange->reply.body, exchange->pace.sent);
    }
    struct text ready = flow_peek_stream(exchange);
    *is_last = exchange->reply.has_ended;
    return ready;
}

static ssize_t size_data_frame(nghttp2_session *library, int32_t id, uint8_t *unused, size_t room,
                               uint32_t *flags, nghttp2_data_source *source, void *session)
{
    (void)library;
    (void)unused;
    (void)source;
    struct stream *stream = stream_find(session, id);
    if (!stream || stream->exchange->is_deserted)
        return NGHTTP2_ERR_DEFERRED;
    bool is_last;
    size_t length = peek_body(stream->exchange, &is_last).length;
    if (!length && !is_last)
        return NGHTTP2_ERR_DEFERRED;
    *flags = NGHTTP2_DATA_FLAG_NO_COPY | (is_last && length <= room ? NGHTTP2_DATA_FLAG_EOF : 0);
    return (ssize_t)MIN(length, room);
}

static void gather(struct sessions *home, const void *bytes, size_t length)
{
    CHECK(length <= sizeof home->output - home->output_length);
    text_copy(home->output + home->output_length, (struct text){bytes, length});
    home->output_length += length;
}

static int write_data_frame(nghttp2_session *library, nghttp2_frame *frame, const uint8_t *header,
                            size_t length, nghttp2_data_source *source, void *context)
{
    (void)library;
    struct sessions *home = ((struct session *)context)->home;
    struct stream *stream = source->ptr;
    struct exchange *exchange = stream->exchange;
    bool is_last;
    gather(home, header, FRAME_HEADER_BYTES);
    gather(home, peek_body(exchange, &is_last).data, length);
    if (exchange->reply.more)
        flow_consume_stream(exchange, length);
    exchange->pace.sent += length;
    stream->has_sent_reply = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    return home->output_length < OUTPUT_BATCH_BYTES ? 0 : NGHTTP2_ERR_PAUSE;
}

void replies_set_callbacks(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_send_data_callback(callbacks, write_data_frame);
}

// The wire gets a batch even when the library has failed, as its replies may be to writes.
bool replies_write(struct session *session)
{
    struct sessions *home = session->home;
    home->output_length = 0;
    ssize_t length = 1;
    while (length > 0 && home->output_length < OUTPUT_BATCH_BYTES) {
        const uint8_t *frame;
        length = nghttp2_session_mem_send(session->library, &frame);
        gather(home, frame, (size_t)MAX(length, 0));
    }
    session->has_failed |= length < 0;
    wire_send(&session->wire, (struct text){home->output, home->output_length});
    return home->output_length >= OUTPUT_BATCH_BYTES;
}

// A number or a quoted tag differs from one reply to the next, and would only push the headers that
// do repeat out of the compression table.
static nghttp2_nv field(struct text name, struct text value)
{
    bool varies =
        name.data[0] != ':' && (value.data[0] == '"' || isdigit((unsigned char)value.data[0]));
    return (nghttp2_nv){(uint8_t *)name.data, (uint8_t *)value.data, name.length, value.length,
                        varies ? NGHTTP2_NV_FLAG_NO_INDEX : NGHTTP2_NV_FLAG_NONE};
}

static struct text decimal(char out[UNITS_TEXT_MAX], uint64_t number)
{
    return (struct text){out, units_format_unsigned(out, number)};
}

// Before version 1.50 all streams take turns anyway.
static void let_short_replies_pass(struct stream *stream)
{
#if NGHTTP2_VERSION_NUM >= 0x013200
    nghttp2_extpri priority = {.urgency = NGHTTP2_EXTPRI_URGENCY_LOW, .inc = true};
    session_check(stream->session, nghttp2_session_change_extpri_stream_priority(
                                       stream->session->library, stream->id, &priority, true));
#else
    (void)stream;
#endif
}

static void submit(struct stream *stream)
{
    const struct exchange *exchange = stream->exchange;
    unsigned status = exchange->request.status;
    size_t length = exchange->reply.body.length, count = 0;
    char status_text[UNITS_TEXT_MAX], length_text[UNITS_TEXT_MAX];
    nghttp2_nv fields[REPLY_HEADERS_MAX + 2];
    fields[count++] = field(TEXT(":status"), decimal(status_text, status));
    for (unsigned i = 0; i < exchange->reply.header_count; i++) {
        const struct reply_header *header = &exchange->reply_headers[i];
        fields[count++] = field(header->name, header->value);
    }
    if (status != 204 && !exchange->reply.more)
        fields[count++] = field(TEXT("content-length"), decimal(length_text, length));

    bool has_data = exchange->reply.more || exchange_reply_bytes(exchange).length;
    nghttp2_data_provider data = {{.ptr = stream}, size_data_frame};
    if (has_data && (exchange->reply.more || length > LONG_REPLY_BYTES))
        let_short_replies_pass(stream);
    stream->has_sent_reply = !has_data;
    session_check(stream->session, nghttp2_submit_response(stream->session->library, stream->id,
                                                           fields, count, has_data ? &data : NULL));
}

static void move_into(struct buffer *buffer, struct text *text)
{
    const char *copy = buffer->data + buffer->length;
    buffer_append(buffer, (struct text){text->data, text->length + 1});
    text->data = copy;
}

// False without memory.
static bool hold_headers(struct stream *stream)
{
    struct reply_header *headers = stream->exchange->reply_headers;
    size_t count = stream->exchange->reply.header_count, size = 0;
    for (size_t i = 0; i < count; i++)
        size += headers[i].name.length + 1 + headers[i].value.length + 1;
    if (!buffer_resize(&stream->held_headers, size))
        return false;
    for (size_t i = 0; i < count; i++) {
        move_into(&stream->held_headers, &headers[i].name);
        move_into(&stream->held_headers, &headers[i].value);
    }
    stream_recount(stream);
    return true;
}

void replies_submit(struct exchange *exchange)
{
    struct stream *stream = stream_of(exchange);
    if (stream->is_whole || !flow_refusal_can_wait(exchange) || !hold_headers(stream))
        submit(stream);
}

void replies_release(struct stream *stream)
{
    if (stream->held_headers.data)
        submit(stream);
}
