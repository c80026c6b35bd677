// What the files of this directory share: the routes table, and the state of one call.
#pragma once

#include "api/routes/api.h"
#include "api/routes/batch_body.h"
#include "api/routes/query.h"

// JSON that is longer than this is read or written by the crew, not by a worker.
#define JSON_ON_WORKER_MAX (64 * KIB)

struct route {
    enum method method; // GET answers HEAD too
    struct text path;   // "{key}" stands for the rest of a path, and any other name for one segment
    enum access access;
    request_step *begin;     // runs on the head; or NULL to skip any body and run `answer`
    request_step *answer;    // runs on the whole request
    unsigned query, ignored; // sets of parameters
    bool runs_while_loading;
    bool is_untimed; // it mostly waits, which would drown the latency of the others
};

extern const struct route routes[];
extern const size_t route_count;

// Who is calling. The pointers are good only in a step that has called access_rights.
struct caller {
    uint64_t edition; // of the keyring in which the token was last looked up; 0 before that
    const struct keyring *keyring;
    const struct rights *rights;
    struct queue_listing unfiltered_queues; // for scope.c
};

// Lives in `request->state`.
struct call {
    struct api *api;
    const struct route *route; // NULL when none matched
    struct text name;          // what the braces of its path stood for; a key or a queue is decoded
    const struct item *sent;   // whose value the reply borrows, or NULL
    bool has_task, has_chore, has_batch;
    request_step *before_step, *next;
    struct caller caller;
    struct chore chore;
    struct task task;
    union {
        struct item item;
        struct change change;
        struct {
            enum batch_kind kind;
            bool is_valid;
            size_t share, reply_share; // of the overload budget, without and with a reply
            struct batch_body body;
        } batch;
        uint64_t heartbeat_at;
        struct monitoring monitoring;
    };
    struct query query;
    char name_bytes[ITEM_KEY_MAX];
};

static inline struct call *call_of(const struct request *request)
{
    return request->state;
}

static inline void reply_json(struct request *request)
{
    reply_output(request, 200, "application/json");
}

// call.c
void call_init(struct call *call, struct api *api);
// Ends any earlier task, and begins one. The caller fills in its kind's member.
struct task *call_new_task(struct request *request, enum task_kind kind);
// Runs the task to its end, parking as it must, and then `next`. If the caller's token does not
// allow the task, or stops allowing it while it waits, the request is refused instead.
void call_run(struct request *request, request_step *next);
void call_end_task(struct request *request);
// Runs `work(request)`, which may touch the call and the request's buffers but nothing else, and
// then `next`. The crew does it if it is about more than JSON_ON_WORKER_MAX `bytes`.
void call_work(struct request *request, size_t bytes, void (*work)(void *request),
               request_step *next);
// For a request that takes no body: whoever sends one expects it to be used.
void call_expect_no_body(struct request *request, request_step *next);
// How long a lease or a claim may wait, from now.
uint64_t call_waits_until(const struct request *request, uint64_t default_ms);
void call_end(struct request *request);

// access.c. On false the request has its reply, or is a stream that must end.
bool access_admit(struct request *request, enum access needed);
// Checks the token again, and confines the call's task to its scope.
bool access_admit_task(struct request *request);
// Always returns false.
bool access_refuse(struct request *request, enum problem problem, const char *format, ...)
    PRINTF_LIKE(3);
// What the token allows now. NULL if it is wrong, or has been revoked.
const struct rights *access_rights(struct request *request);
// These are its parsers.
bool access_host_is_loopback(struct text host);
// The token in an Authorization header, which may be decoded into `room`. No data if there is none.
struct text access_presented_token(struct text authorization, char room[2 * CONFIG_TOKEN_MAX]);

// scope.c, for access_admit_task
bool scope_confine(struct request *request, const struct rights *rights, struct task *task);

// outcome.c
// The headers that describe an item. Their texts live here until the reply has been made.
struct item_headers {
    char etag[ETAG_LENGTH + 1];
    char ttl[32], idle[32], expires[32];
};
void reply_add_etag(struct request *request, uint64_t stamp, struct item_headers *room);
void reply_add_ttl(struct request *request, uint64_t ttl_ms, struct item_headers *room);
// HEAD and ?peek count as no read, and show the item's settings.
bool request_only_looks(const struct request *request);
// With the item's ETag, X-TTL and labels. The body is part of its value, and lasts as its task
// does.
void reply_value(struct request *request, unsigned status, const struct item *item,
                 struct text body);
// For any status that is not a success.
void reply_failure(struct request *request, enum cache_status status);
// Answers {"<member>":count} and `more` members, or the task's failure with that count.
void reply_count(struct request *request, const char *member, size_t count, struct text more);

// batch.c: reads and checks the body as a batch of this kind, then runs the route's answer.
void batch_read(struct request *request, enum batch_kind kind);

// traffic.c
void traffic_record(struct traffic *traffic, const struct request *request);
uint64_t traffic_total(const struct traffic *traffic);
void traffic_latency(const struct traffic *traffic, struct histogram *total);
// Appends a line of Prometheus text for each route and status that has been seen.
void traffic_write_counts(const struct traffic *traffic, const char *metric, struct buffer *out);

// stats.c
void stats_take(struct request *request, request_step *next);
// After that, replies with /stats, or its "monitors", or one of those. `pass` adds "evicted".
void reply_stats(struct request *request, const char *section, const char *name,
                 const struct monitor_pass *pass);

// write.c: what every write to one key shares.
// Starts `call->change` from the request's key, settings, conditions and lease.
struct change *write_prepare(struct request *request, enum cache_action action, unsigned keeps);
void write_run(struct request *request, request_step *next);
// On false it has replied with why the write failed.
bool write_succeeded(struct request *request);
bool reply_precondition_failed(struct request *request, uint64_t stamp);
struct conditions conditions_of(const struct request *request);

// The routes' steps, by file.
request_step read_get;
request_step write_begin_put, write_begin_post, write_begin_patch, write_delete;
request_step counter_increment, counter_limit;
request_step lease_get_or_wait;
request_step listing_get, listing_delete;
request_step batch_begin_get, batch_begin_put, batch_begin_delete, batch_get, batch_write;
request_step queue_begin_claim, queue_begin_settle, queue_acknowledge, queue_defer, queue_list,
    queue_delete;
request_step events_subscribe;
request_step monitors_list, monitors_get, monitors_start, monitors_stop, monitors_run;
request_step access_show;
request_step stats_get, metrics_get;
request_step health_alive, health_ready;
request_step asset_get;
