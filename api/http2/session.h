// One HTTP/2 connection and its streams: what is kept for them, and how a stream ends.
#pragma once

#include "api/http2/blocks.h"
#include "api/http2/wire.h"
#include "api/server/exchange.h"

#define STREAMS_MAX 128
// Frames are gathered for one write until there is this much. The last may add another 16 KiB.
#define OUTPUT_BATCH_BYTES (48 * KIB)

// One worker's.
struct sessions {
    struct exchanges *exchanges;
    nghttp2_session_callbacks *callbacks;
    nghttp2_option *options;
    struct link all;
    struct link due; // those that have something to read, to write or to clear up
    struct timer last_call;
    enum {
        SESSIONS_SERVING,
        SESSIONS_GIVING_NOTICE, // of the stop, while requests that are on their way still count
        SESSIONS_GOING_AWAY,
    } stage;
    size_t requests_put_off;
    struct blocks blocks;

    // These serve one session at a time.
    size_t output_length;
    char output[OUTPUT_BATCH_BYTES + 17 * KIB];
    char input[128 * KIB];
};

struct session {
    struct sessions *home;
    nghttp2_session *library;
    struct wire wire;
    struct link in_all, in_due;
    struct link streams;
    struct link finished; // streams that the library is done with, and whose exchanges are open
    unsigned stage_told;  // the stage of `home` that its client has been told of
    bool has_failed;

    size_t held_bytes; // by its streams, apart from their shares of the budget
    size_t overhead;   // what the budget has been charged
    // Streams that were given up, less those that were completed and an allowance for time.
    unsigned waste;
    uint64_t waste_counted_at;
};

// It lives in its exchange.
struct stream {
    struct exchange *exchange;
    struct session *session;
    struct link link;
    int32_t id;
    struct buffer stash;        // body that came while the exchange was parked
    struct buffer held_headers; // of a refusal that waits for the end of the body
    size_t held_bytes;
    size_t body_received;
    bool is_invited, has_wide_window;
    bool is_whole, is_handed_over;
    bool has_sent_reply;
};

static inline struct stream *stream_of(const struct exchange *exchange)
{
    return exchange->carrier;
}

void session_wake(struct session *session);
// Takes the result of a call to the library, and gives up on the session if that was fatal.
void session_check(struct session *session, int result);
// Whether its streams may hold this much more.
bool session_has_room(const struct session *session, size_t bytes);
// Brings the budget up to date with what it holds.
void session_settle_overhead(struct session *session);
// Notes a stream that came to nothing, and ends a session that has too many.
void session_count_waste(struct session *session, bool is_waste);

// NULL without memory.
struct stream *stream_open(struct session *session, int32_t id);
// NULL if it has finished.
struct stream *stream_find(const struct session *session, int32_t id);
// Call when its head or one of its buffers has changed in size.
void stream_recount(struct stream *stream);
// The library is done with it. Its exchange is closed once all its bytes have left.
void stream_finish(struct stream *stream);
// Deserts its exchange, tells the client, and finishes it.
void stream_reset(struct stream *stream, nghttp2_error_code code);
// Closes its exchange, and so frees it.
void stream_close(struct stream *stream);
