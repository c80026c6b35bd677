#include "api/http2/session.h"

// What a connection may hold outside the budget, as one of HTTP/1 holds its pool.
#define FREE_BYTES (32 * KIB)
// A client that opens streams and gives them up at once could keep a worker busy for next to
// nothing.
#define WASTE_MAX 1000
#define WASTE_FORGIVEN_EVERY_MS 10

void session_wake(struct session *session)
{
    if (list_is_empty(&session->in_due))
        list_move_to_end(&session->home->due, &session->in_due);
}

void session_check(struct session *session, int result)
{
    session->has_failed |= nghttp2_is_fatal(result);
    session_wake(session);
}

bool session_has_room(const struct session *session, size_t bytes)
{
    return session->held_bytes + bytes <= FREE_BYTES ||
           budget_has_room_for_overhead(session->home->exchanges->account.budget);
}

void session_settle_overhead(struct session *session)
{
    size_t bytes = session->held_bytes + session->wire.backlog.capacity;
    budget_set_overhead(session->home->exchanges->account.budget, &session->overhead,
                        bytes - MIN(bytes, FREE_BYTES));
}

void session_count_waste(struct session *session, bool is_waste)
{
    if (!is_waste) {
        session->waste -= session->waste != 0;
        return;
    }
    uint64_t ticks = session->home->exchanges->loop->now / WASTE_FORGIVEN_EVERY_MS;
    session->waste -= (unsigned)MIN(session->waste, ticks - session->waste_counted_at);
    session->waste_counted_at = ticks;
    if (++session->waste > WASTE_MAX)
        session_check(session, nghttp2_session_terminate_session(session->library,
                                                                 NGHTTP2_ENHANCE_YOUR_CALM));
}

struct stream *stream_open(struct session *session, int32_t id)
{
    struct exchange *exchange = exchange_open(session->home->exchanges, session->wire.connection);
    if (!exchange)
        return NULL;
    struct stream *stream = stream_of(exchange);
    *stream = (struct stream){.exchange = exchange, .session = session, .id = id};
    list_init(&stream->link);
    list_move_to_end(&session->streams, &stream->link);
    nghttp2_session_set_stream_user_data(session->library, id, stream);
    return stream;
}

struct stream *stream_find(const struct session *session, int32_t id)
{
    return nghttp2_session_get_stream_user_data(session->library, id);
}

void stream_recount(struct stream *stream)
{
    size_t bytes = exchange_footprint(stream->exchange) + stream->stash.capacity +
                   stream->held_headers.capacity;
    stream->session->held_bytes += bytes - stream->held_bytes;
    stream->held_bytes = bytes;
}

void stream_finish(struct stream *stream)
{
    list_move_to_end(&stream->session->finished, &stream->link);
    session_wake(stream->session);
}

void stream_reset(struct stream *stream, nghttp2_error_code code)
{
    struct session *session = stream->session;
    exchange_desert(stream->exchange);
    if (stream_find(session, stream->id)) {
        nghttp2_session_set_stream_user_data(session->library, stream->id, NULL);
        session_check(session, nghttp2_submit_rst_stream(session->library, 0, stream->id, code));
    }
    stream_finish(stream);
}

void stream_close(struct stream *stream)
{
    stream->session->held_bytes -= stream->held_bytes;
    list_remove(&stream->link);
    if (stream->stash.data)
        buffer_free(&stream->stash);
    if (stream->held_headers.data)
        buffer_free(&stream->held_headers);
    exchange_close(stream->exchange);
}
