// Flow control holds back single streams, never the connection, so an upload that waits for room
// delays no other. What it had been allowed to send meanwhile is stashed, and its window is opened
// only as the exchange takes the bytes.
#include "api/http2/requests.h"

#include "api/http2/replies.h"
#include "api/server/flow.h"

// A body whose room is certain may come as fast as it can. One of unknown size may yet be parked.
#define SIZED_WINDOW (16 * MIB)
#define UNSIZED_WINDOW (256 * KIB)
// Compression lets a few bytes stand for megabytes of headers. Beyond this they are not looked at.
#define HEAD_BYTES_READ_MAX (4 * HEAD_BYTES_MAX)

static void refuse_for_room(struct session *session)
{
    session->home->exchanges->account.budget->refused++;
}

static int open_stream(nghttp2_session *library, const nghttp2_frame *frame, void *context)
{
    struct session *session = context;
    int32_t id = frame->hd.stream_id;
    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    bool has_room = !session->overhead || session_has_room(session, 0);
    if (!has_room)
        refuse_for_room(session);
    if (!has_room || !stream_open(session, id))
        session_check(session, nghttp2_submit_rst_stream(library, 0, id, NGHTTP2_REFUSED_STREAM));
    return 0;
}

static void add_field(struct exchange *exchange, struct text name, struct text value)
{
    if (!text_starts_with(name, TEXT(":")))
        head_add_header(&exchange->head, &exchange->request, name, value);
    else if (text_equals(name, TEXT(":path")))
        head_set_target(&exchange->head, &exchange->request, value);
    else if (text_equals(name, TEXT(":method")))
        head_set_method(&exchange->head, &exchange->request, value);
    else if (text_equals(name, TEXT(":authority")))
        head_set_authority(&exchange->head, value);
}

// A trailer only counts towards the size.
static int read_field(nghttp2_session *library, const nghttp2_frame *frame, const uint8_t *name,
                      size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
                      void *session)
{
    (void)library;
    (void)flags;
    struct stream *stream = stream_find(session, frame->hd.stream_id);
    if (!stream)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    struct exchange *exchange = stream->exchange;
    if (exchange->phase == PHASE_HEAD)
        add_field(exchange, (struct text){(const char *)name, name_length},
                  (struct text){(const char *)value, value_length});
    else
        exchange->head.bytes += name_length + value_length;
    return exchange->head.bytes > HEAD_BYTES_READ_MAX ? NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE : 0;
}

// The library would pass over it, and a write would lose its condition or its expiry. White space
// around a value is forgiven, as in HTTP/1.
static int read_invalid_field(nghttp2_session *library, const nghttp2_frame *frame,
                              const uint8_t *name, size_t name_length, const uint8_t *value,
                              size_t value_length, uint8_t flags, void *session)
{
    struct stream *stream = stream_find(session, frame->hd.stream_id);
    if (stream && (!nghttp2_check_header_name(name, name_length) ||
                   !nghttp2_check_header_value(value, value_length)))
        stream->exchange->head.has_forbidden_byte = true;
    return read_field(library, frame, name, name_length, value, value_length, flags, session);
}

static void widen_window(struct stream *stream)
{
    const struct request *request = &stream->exchange->request;
    bool is_sized = request->body_length != BODY_UNSIZED;
    size_t expected = is_sized ? request->body_length : 2 * stream->body_received;
    if (stream->has_wide_window || expected <= NGHTTP2_INITIAL_WINDOW_SIZE / 2)
        return;
    stream->has_wide_window = true;
    session_check(stream->session,
                  nghttp2_session_set_local_window_size(stream->session->library, 0, stream->id,
                                                        is_sized ? SIZED_WINDOW : UNSIZED_WINDOW));
}

static void invite_body(struct stream *stream)
{
    static const nghttp2_nv go_ahead = {(uint8_t *)":status", (uint8_t *)"100", 7, 3, 0};
    const struct request *request = &stream->exchange->request;
    if (!stream->is_invited && !request->status &&
        text_matches(request->headers[HEADER_EXPECT], TEXT("100-continue")))
        session_check(stream->session,
                      nghttp2_submit_headers(stream->session->library, 0, stream->id, NULL,
                                             &go_ahead, 1, NULL));
    stream->is_invited = true;
    widen_window(stream);
}

static bool offer(struct stream *stream, struct text piece)
{
    if (!flow_take(stream->exchange, piece))
        return false;
    session_check(stream->session, nghttp2_session_consume_stream(stream->session->library,
                                                                  stream->id, piece.length));
    return true;
}

void requests_advance(struct stream *stream)
{
    struct exchange *exchange = stream->exchange;
    if (stream->is_handed_over || exchange->parked.kind || exchange->is_deserted)
        return;
    if (stream->stash.length) {
        if (!offer(stream, buffer_text(&stream->stash)))
            return;
        buffer_free(&stream->stash);
        stream_recount(stream);
    }
    if (!stream->is_whole) {
        invite_body(stream);
        return;
    }
    stream->is_handed_over = true;
    replies_release(stream);
    stream->session->home->requests_put_off++;
    flow_answer_later(exchange);
}

// Nothing has been done for the request yet, so a refusal tells the client that it may try again.
static void stash(struct stream *stream, struct text piece)
{
    bool has_room = session_has_room(stream->session, piece.length);
    if (has_room)
        buffer_append(&stream->stash, piece);
    else
        refuse_for_room(stream->session);
    stream_recount(stream);
    if (!has_room || stream->stash.failure)
        stream_reset(stream, NGHTTP2_REFUSED_STREAM);
}

static int read_piece(nghttp2_session *library, uint8_t flags, int32_t id, const uint8_t *bytes,
                      size_t length, void *session)
{
    (void)flags;
    session_check(session, nghttp2_session_consume_connection(library, length));
    struct stream *stream = stream_find(session, id);
    struct text piece = {(const char *)bytes, length};
    if (!stream)
        return 0;
    stream->body_received += length;
    if (stream->stash.length || !offer(stream, piece))
        stash(stream, piece);
    return 0;
}

static int end_frame(nghttp2_session *library, const nghttp2_frame *frame, void *session)
{
    (void)library;
    if (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA)
        return 0;
    struct stream *stream = stream_find(session, frame->hd.stream_id);
    if (!stream)
        return 0;
    stream->is_whole = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    if (stream->exchange->phase == PHASE_HEAD) {
        stream->exchange->request.body_length = stream->is_whole ? 0 : BODY_UNSIZED;
        stream_recount(stream);
        flow_begin(stream->exchange, true);
    }
    requests_advance(stream);
    return 0;
}

static int end_stream(nghttp2_session *library, int32_t id, uint32_t error, void *session)
{
    (void)library;
    (void)error;
    struct stream *stream = stream_find(session, id);
    bool is_waste = !stream || !stream->has_sent_reply;
    session_count_waste(session, is_waste);
    if (stream && is_waste)
        exchange_desert(stream->exchange);
    if (stream)
        stream_finish(stream);
    return 0;
}

void requests_set_callbacks(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, open_stream);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, read_field);
    nghttp2_session_callbacks_set_on_invalid_header_callback(callbacks, read_invalid_field);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, read_piece);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, end_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, end_stream);
}
