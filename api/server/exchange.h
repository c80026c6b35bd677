// A request and its reply, with all that the server keeps for them.
//
// A transport opens an exchange and later closes it. It ends then, unless it is parked for work
// that must finish, in which case it goes on with no client.
#pragma once

#include "api/server/budget.h"
#include "api/server/connection.h"
#include "api/server/head.h"
#include "api/server/pace.h"

#define REPLY_HEADERS_MAX 24

// One worker's.
struct exchanges {
    struct loop *loop;
    const struct config *config;
    const struct server_handler *handler;
    const _Atomic bool *is_stopping;
    unsigned worker;
    struct budget_account account;
    size_t each_bytes, carrier_offset; // of an exchange
    size_t count;
    size_t orphan_count; // those that have been closed, and have not ended
    char date[32];       // for the Date header
    uint64_t date_expires;
    uint64_t slice_ends_us; // of the step that is running, or 0

    // An exchange whose head has come is in one of these, the oldest entrant first.
    struct link transferring; // it is the client's turn: to send the body, or to read the reply
    struct link complete;     // to be answered in this turn
    struct link waiting;      // parked for others or for room
    struct link awaiting;     // parked for work
    struct link woken;        // parked until this turn's steps
    struct link yielding;     // parked until its next slice
    // Small bodies that are on their way, the longest silent first.
    struct link small_uploads;

    struct exchange *spares;
    size_t spare_count;
    struct timer spares_expire;

    alignas(CACHE_LINE) _Atomic size_t slow_count; // for the thread that accepts
};

enum parking {
    PARKED_NOT,
    PARKED_FOR_OTHERS, // request_wait
    PARKED_FOR_ROOM,   // request_reserve
    PARKED_FOR_WORK,   // request_await
    PARKED_FOR_SLICE,  // request_yield
    PARKED_FOR_TURN,   // complete, and put off until the requests that came with it have been read
};

struct reply_header {
    struct text name, value; // each with a NUL after it
};

struct exchange {
    struct request request;
    struct exchanges *home;
    struct connection *connection; // NULL once the transport has closed it
    void *carrier;                 // the transport's `carrier_bytes`
    struct link link;
    struct exchange *next_spare;
    enum {
        PHASE_HEAD,   // its head is arriving
        PHASE_BODY,   // the handler has begun it
        PHASE_ANSWER, // it has arrived in full
    } phase;
    bool is_deserted; // no reply can reach the client
    bool is_slow;
    struct pace pace;

    struct {
        enum parking kind;
        request_step *next;
        uint64_t until;
    } parked;
    struct waiter waiter;
    struct timer timer;

    struct share share;
    uint64_t gives_up_at; // on finding room

    struct {
        request_step *next;
        struct body_rules rules;
        struct link link; // in `small_uploads`
        uint64_t heard_at;
    } upload;

    struct {
        struct text body;
        request_step *more; // set for a stream
        size_t output_sent;
        bool has_ended;
        unsigned header_count;
    } reply;

    // These two are mostly room, which is not cleared.
    struct head head;
    struct reply_header reply_headers[REPLY_HEADERS_MAX]; // the first is the Date
    alignas(max_align_t) char state[];
};

static inline struct exchange *exchange_of(const struct request *request)
{
    return CONTAINER_OF(request, struct exchange, request);
}

static inline struct exchange *exchange_at(const struct link *link)
{
    return CONTAINER_OF(link, struct exchange, link);
}

static inline struct exchange *exchanges_first(const struct link *list)
{
    return list_is_empty(list) ? NULL : exchange_at(list->next);
}

// The fields before `account` have been set, and the rest are zero.
void exchanges_init(struct exchanges *exchanges, struct budget *budget, size_t carrier_bytes);
void exchanges_free(struct exchanges *exchanges);

// ---- For transports

// NULL without memory.
struct exchange *exchange_open(struct exchanges *exchanges, struct connection *connection);
// The client has left, or is being cut off. The reply's body stays valid until the close.
void exchange_desert(struct exchange *exchange);
// The transport will not touch it again.
void exchange_close(struct exchange *exchange);

// What it takes in memory, apart from its share of the budget.
size_t exchange_footprint(const struct exchange *exchange);
// What follows the head of its reply, unless that is a stream.
struct text exchange_reply_bytes(const struct exchange *exchange);

// ---- For the rest of the server

void exchange_enter(struct exchange *exchange, struct link *list);
void exchange_start_transfer(struct exchange *exchange);
void exchange_mark_slow(struct exchange *exchange, bool is_slow);
void exchange_set_share(struct exchange *exchange, size_t bytes);
// Forgets what it was parked for.
void exchange_unpark(struct exchange *exchange);
// Whether it is parked for something that goes on without a client.
bool exchange_must_finish(const struct exchange *exchange);
// It has been closed.
void exchange_end(struct exchange *exchange);
