// /keys/{key}
#include "api/routes/routes.h"
#include "service/base/units.h"

static bool passes_if_match(const struct request *request, uint64_t stamp)
{
    struct text list = request->headers[HEADER_IF_MATCH];
    return !list.data || etag_list_matches(list, stamp, false);
}

static bool passes_if_none_match(const struct request *request, uint64_t stamp)
{
    return !etag_list_matches(request->headers[HEADER_IF_NONE_MATCH], stamp, true);
}

static bool passes_conditions(void *request, uint64_t stamp)
{
    return passes_if_match(request, stamp) && passes_if_none_match(request, stamp);
}

void key_get(struct request *request)
{
    const struct call *call = call_of(request);
    bool is_use = request->method == METHOD_GET && !call->query.numbers[PARAMETER_PEEK];
    struct cache_item item;
    if (!(is_use ? cache_get : cache_peek)(call->api->cache, call->name, &item)) {
        reply_cache_failure(request, CACHE_NOT_FOUND);
    } else if (!passes_if_match(request, item.stamp)) {
        cache_release(call->api->cache, item.entry);
        reply_cache_failure(request, CACHE_PRECONDITION_FAILED);
    } else {
        // A 304 is given the value too, which is not sent, so that its Content-Length is true.
        reply_item(request, passes_if_none_match(request, item.stamp) ? 200 : 304, &item);
    }
}

// 0 when there is no X-Lease. One that is malformed becomes a token that no lease has.
static uint64_t presented_lease(const struct request *request)
{
    struct text header = request->headers[HEADER_X_LEASE];
    uint64_t token;
    return !header.data ? 0 : units_parse_hex(header, &token) && token ? token : 1;
}

static struct cache_change change_for(struct request *request, enum cache_action action)
{
    const struct call *call = call_of(request);
    const struct query *query = &call->query;
    bool has_expiry = query->given & (QUERY(TTL) | QUERY(IDLE));
    bool has_condition =
        request->headers[HEADER_IF_MATCH].data || request->headers[HEADER_IF_NONE_MATCH].data;
    return (struct cache_change){
        .action = action,
        .key = call->name,
        .ttl_ms = has_expiry ? query->numbers[PARAMETER_TTL] : call->api->config->default_ttl_ms,
        .idle_ms = query->numbers[PARAMETER_IDLE],
        .amount = (int64_t)query->numbers[PARAMETER_INCR],
        .lease = presented_lease(request),
        .precondition = has_condition ? passes_conditions : NULL,
        .context = request,
    };
}

static void write_and_reply(struct request *request, const struct cache_change *change)
{
    struct cache_item item;
    enum cache_status status = cache_apply(call_of(request)->api->cache, change, &item);
    if (status == CACHE_OK || status == CACHE_CREATED)
        reply_item(request, status == CACHE_CREATED ? 201 : 204,
                   &(struct cache_item){.stamp = item.stamp});
    else
        reply_cache_failure(request, status);
}

static void store(struct request *request)
{
    const struct call *call = call_of(request);
    if (request->body.length == 0 && request->method == METHOD_POST) {
        reply_problem(
            request, PROBLEM_MISSING_BODY,
            "A POST needs a body to store, or incr or lease. Use PUT for an empty value.");
        return;
    }
    struct cache_change change = change_for(request, CACHE_STORE);
    if (change.ttl_ms == CACHE_KEEP) {
        change.action = CACHE_REPLACE;
        change.idle_ms = CACHE_KEEP;
    }
    change.entry = entry_create(call->name, call->labels, buffer_text(&request->body));
    if (change.entry)
        write_and_reply(request, &change);
    else
        reply_cache_failure(request, CACHE_NO_MEMORY);
}

static bool check_label(struct request *request, const char *name, struct text label)
{
    const char *error = label_check(label);
    return !error || reply_problem(request, PROBLEM_BAD_HEADER, "%s is %s.", name, error);
}

void key_begin_put(struct request *request)
{
    struct call *call = call_of(request);
    call->labels = (struct labels){request->headers[HEADER_CONTENT_TYPE],
                                   request->headers[HEADER_CONTENT_ENCODING]};
    if (request->headers[HEADER_CONTENT_RANGE].data) {
        reply_problem(request, PROBLEM_BAD_HEADER,
                      "Content-Range would store a part as the whole. Send the whole value.");
    } else if (call->query.numbers[PARAMETER_TTL] == CACHE_KEEP &&
               (call->query.given & QUERY(IDLE))) {
        reply_problem(request, PROBLEM_BAD_PARAMETER,
                      "ttl=keep keeps idle too. Leave idle out, or change it with PATCH.");
    } else if (check_label(request, "Content-Type", call->labels.content_type) &&
               check_label(request, "Content-Encoding", call->labels.content_encoding)) {
        struct body_rules rules = {
            .limit = call->api->config->max_value,
            .too_large = PROBLEM_VALUE_TOO_LARGE,
            .advice = "Store a smaller value, or raise --max-value.",
            .copies = 1,
        };
        request_read_body(request, rules, store);
    }
}

static void increment(struct request *request)
{
    struct cache *cache = call_of(request)->api->cache;
    struct cache_change change = change_for(request, CACHE_INCREMENT);
    struct cache_item item;
    enum cache_status status = cache_apply(cache, &change, &item);
    if (!item.entry) {
        reply_cache_failure(request, status);
        return;
    }
    buffer_append(&request->output, entry_value(item.entry));
    cache_release(cache, item.entry);
    item.entry = NULL;
    reply_item(request, 200, &item);
}

// Why the parameters of a POST make no sense together, or NULL.
static const char *find_conflict(const struct query *query)
{
    bool counts = query->given & QUERY(INCR), leases = query->given & QUERY(LEASE);
    if (leases && (query->given & ~(QUERY(LEASE) | QUERY(WAIT))))
        return "lease goes only with wait. Give the ttl on the PUT that fills the lease";
    if (!leases && (query->given & QUERY(WAIT)))
        return "wait needs lease, such as lease=10s";
    if (counts && query->numbers[PARAMETER_TTL] == CACHE_KEEP)
        return "incr keeps the expiry anyway. Give the ttl for a new counter, or none";
    return NULL;
}

// Whoever sends a body expects it to be stored.
static void expect_no_body(struct request *request, request_step *next)
{
    struct body_rules rules = {
        .too_large = PROBLEM_BAD_PARAMETER,
        .advice = "PATCH, incr and lease take no body. To store one, use PUT.",
    };
    if (request->body_length)
        request_read_body(request, rules, next);
    else
        request_skip_body(request, next);
}

void key_begin_post(struct request *request)
{
    const struct query *query = &call_of(request)->query;
    const char *conflict = find_conflict(query);
    if (conflict)
        reply_problem(request, PROBLEM_BAD_PARAMETER, "%s.", conflict);
    else if (query->given & QUERY(INCR))
        expect_no_body(request, increment);
    else if (query->given & QUERY(LEASE))
        expect_no_body(request, lease_get_or_wait);
    else
        key_begin_put(request);
}

static void patch(struct request *request)
{
    unsigned given = call_of(request)->query.given;
    if (!given) {
        reply_problem(request, PROBLEM_BAD_PARAMETER,
                      "PATCH changes a key's expiry. Give ttl or idle in the query.");
        return;
    }
    struct cache_change change = change_for(request, CACHE_TOUCH);
    if (!(given & QUERY(TTL)))
        change.ttl_ms = CACHE_KEEP;
    if (!(given & QUERY(IDLE)))
        change.idle_ms = CACHE_KEEP;
    write_and_reply(request, &change);
}

void key_begin_patch(struct request *request)
{
    expect_no_body(request, patch);
}

void key_delete(struct request *request)
{
    struct cache *cache = call_of(request)->api->cache;
    bool takes = call_of(request)->query.numbers[PARAMETER_RETURN];
    struct cache_change change = change_for(request, takes ? CACHE_TAKE : CACHE_DELETE);
    struct cache_item item;
    enum cache_status status = change.lease && !takes
                                   ? cache_give_up_lease(cache, change.key, change.lease)
                                   : cache_apply(cache, &change, &item);
    if (takes && status == CACHE_OK)
        reply_item(request, 200, &item);
    else if (!takes && (status == CACHE_OK || status == CACHE_NOT_FOUND))
        reply(request, 204, TEXT(""));
    else
        reply_cache_failure(request, status);
}
