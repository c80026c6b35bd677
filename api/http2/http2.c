// A session is served in two halves. The first reads what has come, which leaves requests that are
// complete. Once those have been answered, the second writes all the replies at once.
//
// A session whose socket is full is not read, so a client that does not read cannot make it grow.
#include "api/http2/http2.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "api/http2/replies.h"
#include "api/http2/requests.h"
#include "api/server/flow.h"

// Uploads are held back stream by stream, so the connection's own window only has to be ample.
#define CONNECTION_WINDOW (1 << 30)
#define BATCHES_PER_TURN 4
// When connections hold all that they may, input is taken in pieces of a few requests.
#define CAUTIOUS_READ_BYTES 1024
// The notice of a stop needs this long to reach a client, and its last requests to come back.
#define LAST_CALL_MS (TRANSPORT_STOP_GRACE_MS - 50)

static bool is_lost(const struct session *session)
{
    return session->has_failed || session->wire.is_broken || session->wire.has_ended ||
           session->wire.connection->is_dropped;
}

static bool feed(void *context, struct text bytes)
{
    struct session *session = context;
    ssize_t result =
        nghttp2_session_mem_recv(session->library, (const uint8_t *)bytes.data, bytes.length);
    session->has_failed |= result < 0;
    return !session->has_failed;
}

static bool can_read(const struct session *session)
{
    return session->wire.is_readable && !wire_is_blocked(&session->wire) && !is_lost(session);
}

static void read_once(struct session *session)
{
    struct sessions *home = session->home;
    bool has_room = budget_has_room_for_overhead(home->exchanges->account.budget);
    wire_send_backlog(&session->wire);
    if (can_read(session))
        wire_receive(&session->wire, home->input,
                     has_room ? sizeof home->input : CAUTIOUS_READ_BYTES, feed, session);
}

static void close_streams(struct link *list)
{
    LIST_EACH (link, list)
        stream_close(CONTAINER_OF(link, struct stream, link));
}

static void free_session(struct session *session)
{
    struct sessions *home = session->home;
    nghttp2_session_del(session->library);
    close_streams(&session->streams);
    close_streams(&session->finished);
    wire_free(&session->wire);
    session_settle_overhead(session);
    list_remove(&session->in_all);
    list_remove(&session->in_due);
    free(session);
    if (list_is_empty(&home->all))
        blocks_free_spares(&home->blocks);
}

static void drop(struct connection *connection)
{
    struct session *session = connection->carrier;
    struct link *lists[] = {&session->streams, &session->finished};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        LIST_EACH (link, lists[i])
            exchange_desert(CONTAINER_OF(link, struct stream, link)->exchange);
    session_wake(session);
}

// The last GOAWAY tells the client which of its requests were never read, and are safe to repeat.
static void end_session(struct session *session)
{
    struct connection *connection = session->wire.connection;
    if (!session->wire.is_shaking_hands && !wire_is_blocked(&session->wire)) {
        nghttp2_error_code code = session->has_failed ? NGHTTP2_INTERNAL_ERROR : NGHTTP2_NO_ERROR;
        if (nghttp2_session_terminate_session(session->library, code) == 0)
            replies_write(session);
        wire_say_goodbye(&session->wire);
    }
    free_session(session);
    connection_linger(connection, connection->watch.fd);
}

static void tell_of_stop(struct session *session)
{
    nghttp2_session *library = session->library;
    session->stage_told = session->home->stage;
    session_check(session, session->stage_told == SESSIONS_GIVING_NOTICE
                               ? nghttp2_submit_shutdown_notice(library)
                               : nghttp2_submit_goaway(
                                     library, 0, nghttp2_session_get_last_proc_stream_id(library),
                                     NGHTTP2_NO_ERROR, NULL, 0));
}

// True if it has more to write, and the socket has room.
static bool write_some(struct session *session)
{
    if (session->wire.is_shaking_hands)
        return false;
    if (session->stage_told != session->home->stage)
        tell_of_stop(session);
    bool has_more = true;
    for (int i = 0; i < BATCHES_PER_TURN && has_more && !wire_is_blocked(&session->wire); i++)
        has_more = replies_write(session);
    return has_more && !wire_is_blocked(&session->wire);
}

// A reply that is still in the backlog is still a transfer, with a transfer's deadlines.
static void close_finished_streams(struct session *session)
{
    LIST_EACH (link, &session->finished) {
        struct stream *stream = CONTAINER_OF(link, struct stream, link);
        if (!wire_is_blocked(&session->wire) || stream->exchange->is_deserted)
            stream_close(stream);
    }
}

static void finish_serving(struct session *session)
{
    bool has_more = write_some(session);
    close_finished_streams(session);
    session_settle_overhead(session);
    bool is_done = !wire_is_blocked(&session->wire) &&
                   !nghttp2_session_want_read(session->library) &&
                   !nghttp2_session_want_write(session->library);
    list_remove(&session->in_due);
    if (is_lost(session) || is_done)
        end_session(session);
    else if (has_more || can_read(session))
        session_wake(session);
}

// Sessions are taken a few at a time, so that their requests are answered while they are still in
// the processor's cache. One that is due again goes to the end, and is left for the next call.
static void serve(void *instance)
{
    struct sessions *home = instance;
    const struct link *last = home->due.previous;
    for (bool is_done = list_is_empty(&home->due); !is_done;) {
        struct link group;
        list_init(&group);
        home->requests_put_off = 0;
        while (!is_done && home->requests_put_off < SERVER_PREFETCH_MAX) {
            struct link *link = home->due.next;
            is_done = link == last;
            list_move_to_end(&group, link);
            read_once(CONTAINER_OF(link, struct session, in_due));
        }
        flows_answer(home->exchanges);
        LIST_EACH (link, &group)
            finish_serving(CONTAINER_OF(link, struct session, in_due));
    }
}

static bool is_busy(const void *instance)
{
    return !list_is_empty(&((const struct sessions *)instance)->due);
}

static void notice_event(struct watch *watch, uint32_t events)
{
    struct connection *connection = CONTAINER_OF(watch, struct connection, watch);
    struct session *session = connection->carrier;
    connection->peer_has_closed |= (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
    session->wire.is_readable |= (events & EPOLLIN) || connection->peer_has_closed;
    session_wake(session);
}

static bool start_library(struct session *session)
{
    static const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, STREAMS_MAX},
#if NGHTTP2_VERSION_NUM >= 0x013200
        {NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, true},
#endif
    };
    struct sessions *home = session->home;
    nghttp2_mem allocator = blocks_allocator(&home->blocks);
    nghttp2_session *library;
    if (nghttp2_session_server_new3(&library, home->callbacks, session, home->options, &allocator))
        return false;
    session->library = library;
    return nghttp2_submit_settings(library, 0, settings, COUNT_OF(settings)) == 0 &&
           nghttp2_session_set_local_window_size(library, 0, 0, CONNECTION_WINDOW) == 0;
}

static void adopt(void *instance, struct connection *connection)
{
    struct session *session = malloc(sizeof *session);
    if (session) {
        *session = (struct session){.home = instance};
        struct link *links[] = {&session->in_all, &session->in_due, &session->streams,
                                &session->finished};
        for (size_t i = 0; i < COUNT_OF(links); i++)
            list_init(links[i]);
        connection->carrier = session;
        if (wire_init(&session->wire, connection) && start_library(session) &&
            connection_watch(connection, notice_event, EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET)) {
            list_move_to_end(&session->home->all, &session->in_all);
            session_wake(session);
            return;
        }
        free_session(session);
    }
    close(connection->watch.fd);
    connection_free(connection);
}

static void go_on(struct exchange *exchange)
{
    struct stream *stream = stream_of(exchange);
    requests_advance(stream);
    if (exchange->reply.more)
        session_check(stream->session,
                      nghttp2_session_resume_data(stream->session->library, stream->id));
}

// A client that has stopped reading its socket would never see a stream's reset.
static void cancel(struct exchange *exchange)
{
    struct stream *stream = stream_of(exchange);
    const struct wire *wire = &stream->session->wire;
    if (wire_is_blocked(wire) && wire->sent_at + PACE_SAMPLE_MS <= exchange->home->loop->now)
        connection_reset(exchange->connection);
    else
        stream_reset(stream, stream->has_sent_reply ? NGHTTP2_NO_ERROR : NGHTTP2_CANCEL);
}

static void enter_next_stage(struct sessions *home)
{
    home->stage++;
    LIST_EACH (link, &home->all)
        session_wake(CONTAINER_OF(link, struct session, in_all));
}

static void make_last_call(struct timer *timer)
{
    enter_next_stage(CONTAINER_OF(timer, struct sessions, last_call));
}

static void stop(void *instance)
{
    struct sessions *home = instance;
    struct loop *loop = home->exchanges->loop;
    enter_next_stage(home);
    timer_set(&loop->timers, &home->last_call, loop->now + LAST_CALL_MS);
}

static void close_instance(void *instance)
{
    struct sessions *home = instance;
    timer_cancel(&home->exchanges->loop->timers, &home->last_call);
    nghttp2_session_callbacks_del(home->callbacks);
    nghttp2_option_del(home->options);
    free(home);
}

// Most of it is room that stays untouched until a client speaks HTTP/2.
static void *open_instance(struct exchanges *exchanges)
{
    struct sessions *home = malloc(sizeof *home);
    if (!home)
        return NULL;
    memset(home, 0, offsetof(struct sessions, blocks.reserve));
    home->exchanges = exchanges;
    home->last_call.fire = make_last_call;
    list_init(&home->all);
    list_init(&home->due);
    if (nghttp2_session_callbacks_new(&home->callbacks) || nghttp2_option_new(&home->options)) {
        close_instance(home);
        errno = ENOMEM;
        return NULL;
    }
    requests_set_callbacks(home->callbacks);
    replies_set_callbacks(home->callbacks);
    nghttp2_option_set_no_auto_window_update(home->options, true);
    nghttp2_option_set_no_closed_streams(home->options, true);
    return home;
}

const struct transport http2_transport = {
    .carrier_bytes = sizeof(struct stream),
    .open = open_instance,
    .close = close_instance,
    .serve = serve,
    .is_busy = is_busy,
    .stop = stop,
    .adopt = adopt,
    .drop = drop,
    .reply = replies_submit,
    .go_on = go_on,
    .cancel = cancel,
};
