// What the files of this directory share: the routes table, and the state of one call.
#pragma once

#include "api/routes/api.h"
#include "api/routes/query.h"

enum access {
    ACCESS_PROBE,  // for anyone, under any host name
    ACCESS_PUBLIC, // needs no token
    ACCESS_READ,
    ACCESS_WRITE,
};

struct route {
    enum method method; // GET answers HEAD too
    struct text path;   // "{key}" stands for the rest of a path, and "{name}" for one segment
    enum access access;
    request_step *begin;     // runs on the head; or NULL to skip any body and run `answer`
    request_step *answer;    // runs on the whole request
    unsigned query, ignored; // sets of parameters
    bool runs_while_loading;
};

extern const struct route routes[];
extern const size_t route_count;

// Lives in `request->state`.
struct call {
    struct api *api;
    const struct route *route; // NULL when none matched
    request_step *cleanup;     // runs when the request ends, if set
    struct entry *sent;        // a reference to the value that the reply borrows, or NULL
    struct text name;          // what "{key}" (decoded) or "{name}" stood for
    union {
        struct labels labels;
        struct {
            uint64_t waits_until;
            struct waitlist *waiters; // NULL until the lease has been found busy
        } lease;
        struct {
            struct monitor_pass totals;
            request_step *next;
        } pass;
        struct cache_purge purge;
        struct listing {
            uint64_t cursor;
            size_t count;
            bool is_full;
        } listing;
        struct batch {
            struct cache_item *items;
            size_t count, reply_bytes;
        } batch;
        struct subscriber {
            uint64_t position, heartbeat_at;
        } subscriber;
    };
    struct query query;
    char key_bytes[ENTRY_KEY_MAX];
};

static inline struct call *call_of(const struct request *request)
{
    return request->state;
}

static inline void reply_json(struct request *request)
{
    reply_output(request, 200, "application/json");
}

// access.c. On false the request has its reply.
bool access_admit(struct request *request, const struct config *config, enum access needed);
// These are its parsers.
bool access_host_is_loopback(struct text host);
// The token in an Authorization header, which may be decoded into `room`. No data if there is none.
struct text access_presented_token(struct text authorization, char room[2 * CONFIG_TOKEN_MAX]);

// etag.c
#define ETAG_LENGTH 18
// With its quotes and a NUL.
void etag_format(uint64_t stamp, char out[ETAG_LENGTH + 1]);
// Each item is *, a quoted tag, or one of ours that has lost its quotes.
bool etag_list_is_valid(struct text list);
// Whether an If-Match or If-None-Match header names the stamp. 0 is an absent key.
bool etag_list_matches(struct text list, uint64_t stamp, bool accept_weak);

// outcome.c
void reply_item(struct request *request, unsigned status, const struct cache_item *item);
// For any status that is not a success.
void reply_cache_failure(struct request *request, enum cache_status status);
// A write to many keys failed after `count` of them: `member` is "stored" or "deleted".
void reply_partial_failure(struct request *request, enum cache_status status, const char *member,
                           size_t count);
void reply_count(struct request *request, const char *member, size_t count);

// traffic.c
void traffic_record(struct traffic *traffic, const struct request *request);
uint64_t traffic_total(const struct traffic *traffic);
void traffic_latency(const struct traffic *traffic, struct histogram *total);
// Appends a line of Prometheus text for each route and status that has been seen.
void traffic_write_counts(const struct traffic *traffic, const char *metric, struct buffer *out);

// stats.c: replies with /stats, or its "monitors", or one of those. `pass` adds "evicted".
void reply_stats(struct request *request, const char *section, const char *name,
                 const struct monitor_pass *pass);

// The routes' steps, by file.
request_step key_get, key_begin_put, key_begin_post, key_begin_patch, key_delete;
request_step lease_get_or_wait;
request_step listing_get, listing_delete;
request_step batch_begin, batch_get, batch_put, batch_delete;
request_step events_subscribe;
request_step monitors_list, monitors_get, monitors_start, monitors_stop, monitors_run;
request_step stats_get, metrics_get;
request_step health_alive, health_ready;
request_step asset_get;
