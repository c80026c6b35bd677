// Every route is declared once, here; then the way from a request to its route.
#include "api/routes/routes.h"

#include <stdio.h>

#include "service/base/clock.h"
#include "service/base/log.h"

#define ROUTE(method_name, pattern, level, ...)                                                    \
    {                                                                                              \
        .method = METHOD_##method_name, .path = TEXT_INIT(pattern), .access = ACCESS_##level,      \
        __VA_ARGS__                                                                                \
    }

// The busiest come first.
const struct route routes[] = {
    // Some clients send one query on every call, so a read passes over the settings.
    ROUTE(GET, "/keys/{key}", READ, .answer = read_get, .query = QUERY(PEEK),
          .ignored = QUERY_WISHES),
    ROUTE(PUT, "/keys/{key}", WRITE, .begin = write_begin_put, .query = QUERY_WISHES),
    ROUTE(POST, "/keys/{key}", WRITE, .begin = write_begin_post,
          .query = QUERY_WISHES | QUERY(INCR) | QUERY(MIN) | QUERY(MAX) | QUERY(RATE) |
                   QUERY(BURST) | QUERY(COST) | QUERY(LEASE) | QUERY(WAIT) | QUERY(REFRESH)),
    ROUTE(DELETE, "/keys/{key}", WRITE, .answer = write_delete, .query = QUERY(RETURN)),
    ROUTE(PATCH, "/keys/{key}", WRITE, .begin = write_begin_patch, .query = QUERY_WISHES),
    ROUTE(POST, "/queues/{queue}/claim", WRITE, .begin = queue_begin_claim, .is_untimed = true,
          .query = QUERY(LIMIT) | QUERY(WAIT) | QUERY(LEASE) | QUERY(MAX_ATTEMPTS)),
    ROUTE(POST, "/queues/{queue}/ack", WRITE, .begin = queue_begin_settle,
          .answer = queue_acknowledge),
    ROUTE(POST, "/queues/{queue}/defer", WRITE, .begin = queue_begin_settle, .answer = queue_defer,
          .query = QUERY(FOR)),
    ROUTE(POST, "/batch/get", READ, .begin = batch_begin_get, .answer = batch_get,
          .query = QUERY(PEEK)),
    ROUTE(POST, "/batch/put", WRITE, .begin = batch_begin_put, .answer = batch_write),
    ROUTE(POST, "/batch/delete", WRITE, .begin = batch_begin_delete, .answer = batch_write),
    ROUTE(GET, "/keys", READ, .answer = listing_get,
          .query = QUERY(PREFIX) | QUERY(LIMIT) | QUERY(CURSOR)),
    ROUTE(DELETE, "/keys", WRITE, .answer = listing_delete,
          .query = QUERY(PREFIX) | QUERY(ALL) | QUERY(TIMERS)),
    ROUTE(GET, "/queues", METRICS, .answer = queue_list),
    ROUTE(GET, "/queues/{queue}", METRICS, .answer = queue_list),
    ROUTE(DELETE, "/queues/{queue}", WRITE, .answer = queue_delete),
    ROUTE(GET, "/events", READ, .answer = events_subscribe, .is_untimed = true,
          .runs_while_loading = true,
          .query =
              QUERY(PREFIX) | QUERY(CAUSE) | QUERY(VALUES) | QUERY(AFTER) | QUERY(LAST_EVENT_ID)),
    ROUTE(GET, "/stats", METRICS, .answer = stats_get, .runs_while_loading = true),
    ROUTE(GET, "/metrics", METRICS, .answer = metrics_get, .runs_while_loading = true),
    ROUTE(GET, "/monitors", METRICS, .answer = monitors_list, .runs_while_loading = true),
    ROUTE(GET, "/monitors/{name}", METRICS, .answer = monitors_get, .runs_while_loading = true),
    ROUTE(POST, "/monitors/{name}/start", ADMIN, .answer = monitors_start),
    ROUTE(POST, "/monitors/{name}/stop", ADMIN, .answer = monitors_stop),
    ROUTE(POST, "/monitors/{name}/run", ADMIN, .answer = monitors_run),
    ROUTE(GET, "/access", METRICS, .answer = access_show, .runs_while_loading = true),
    ROUTE(GET, "/healthz", PROBE, .answer = health_alive, .runs_while_loading = true),
    ROUTE(GET, "/readyz", PROBE, .answer = health_ready),
    ROUTE(GET, "/openapi.yaml", PUBLIC, .answer = asset_get, .runs_while_loading = true),
    ROUTE(GET, "/", PUBLIC, .answer = asset_get, .runs_while_loading = true),
    ROUTE(GET, "/dashboard/{name}", PUBLIC, .answer = asset_get, .runs_while_loading = true),
};

const size_t route_count = COUNT_OF(routes);

static bool takes_key(const struct route *route)
{
    return text_equals(route->path, TEXT("/keys/{key}"));
}

static bool path_matches(const struct route *route, struct text path, struct text *name)
{
    struct text after = route->path;
    struct text before = text_split(&after, '{');
    *name = (struct text){0};
    if (!after.data || !text_starts_with(path, before))
        return text_equals(path, route->path);
    text_split(&after, '}');
    *name = text_skip(path, before.length);
    if (takes_key(route))
        return true;
    name->length = strcspn(name->data, "/");
    return name->length && text_equals(text_skip(path, before.length + name->length), after);
}

static const struct route *find_route(const struct request *request, struct text *name)
{
    enum method method = request->method == METHOD_HEAD ? METHOD_GET : request->method;
    for (const struct route *route = routes; route < routes + route_count; route++)
        if (route->method == method && path_matches(route, request->path, name))
            return route;
    return NULL;
}

static void refuse_unrouted(struct request *request)
{
    char allowed[64];
    size_t length = 0;
    struct text name;
    for (const struct route *route = routes; route < routes + route_count; route++)
        if (path_matches(route, request->path, &name))
            length += (size_t)snprintf(allowed + length, sizeof allowed - length, "%s%s%s",
                                       length ? ", " : "", method_names[route->method],
                                       route->method == METHOD_GET ? ", HEAD" : "");
    if (length == 0) {
        reply_problem(
            request, PROBLEM_NO_ROUTE,
            "Nothing is at %.*s. Keys are under /keys/, and /openapi.yaml lists the rest.",
            TEXT_SHOWN(request->path));
        return;
    }
    reply_header(request, "Allow", allowed);
    reply_problem(request, PROBLEM_METHOD_NOT_ALLOWED, "%.*s takes only %s.",
                  TEXT_SHOWN(request->path), allowed);
}

static bool read_name(struct request *request, struct call *call)
{
    if (takes_key(call->route)) {
        const char *error =
            percent_decode(call->name, call->name_bytes, &call->name) ?: key_check(call->name);
        if (error)
            return reply_problem(request, PROBLEM_BAD_KEY, "The key is %s.", error);
        request->key = call->name;
    } else if (text_starts_with(call->route->path, TEXT("/queues/"))) {
        char bytes[ITEM_KEY_MAX];
        struct text decoded;
        const char *error = percent_decode(call->name, bytes, &decoded)
                                ?: queue_name_parse(decoded, call->name_bytes);
        if (error)
            return reply_problem(request, PROBLEM_BAD_PARAMETER, "\"%.*s\" is %s.",
                                 TEXT_SHOWN(call->name), error);
        call->name = text_of(call->name_bytes);
    }
    return true;
}

// Passing over one of these would turn a guarded write into a blind one, or make a key immortal.
static bool check_write_headers(struct request *request, const struct route *route)
{
    static const enum header for_one_key[] = {HEADER_IF_MATCH, HEADER_IF_NONE_MATCH, HEADER_X_LEASE,
                                              HEADER_X_TTL};
    for (size_t i = 0; i < COUNT_OF(for_one_key); i++) {
        enum header header = for_one_key[i];
        struct text value = request->headers[header];
        if (value.data && !takes_key(route))
            return reply_problem(request, PROBLEM_BAD_HEADER,
                                 "%s works only on a write to one key. Leave it out.",
                                 header_names[header].data);
        if (value.data && (header == HEADER_IF_MATCH || header == HEADER_IF_NONE_MATCH) &&
            !etag_list_is_valid(value))
            return reply_problem(request, PROBLEM_BAD_HEADER,
                                 "%s: \"%.*s\" is not * or a list of ETags. Send an ETag as it "
                                 "came, with its quotes.",
                                 header_names[header].data, TEXT_SHOWN(value));
    }
    return true;
}

static void begin(void *context, struct request *request)
{
    struct call *call = call_of(request);
    struct api *api = context;
    call_init(call, api);
    const struct route *route = call->route = find_route(request, &call->name);

    enum access unrouted = request->method <= METHOD_HEAD ? ACCESS_READ : ACCESS_WRITE;
    if (request->status || !access_admit(request, route ? route->access : unrouted))
        return;
    if (!route) {
        refuse_unrouted(request);
    } else if (!route->runs_while_loading && !api->store->is_loaded) {
        reply_problem(request, PROBLEM_LOADING, "The journal is still loading. Try again shortly.");
    } else if (read_name(request, call) &&
               (route->access < ACCESS_WRITE || check_write_headers(request, route)) &&
               query_read(request, route->query, route->ignored, &call->query)) {
        if (route->begin)
            route->begin(request);
        else
            request_skip_body(request, route->answer);
    }
}

static void end(void *context, struct request *request)
{
    const struct api *api = context;
    call_end(request);
    if (request->status)
        traffic_record(api->traffic, request);
    // The query is left out: a client may have put a token there by mistake.
    if (log_is_enabled(LOG_DEBUG))
        log_write(LOG_DEBUG, "%s %.*s %u %.3f ms", method_names[request->method],
                  (int)MIN(request->path.length, 512), request->path.data, request->status,
                  (double)(clock_now_us() - request->started_us) / 1000);
}

static struct server_burden burden(void *context)
{
    const struct api *api = context;
    struct cache_usage usage = api->store->type->usage(api->store);
    return (struct server_burden){usage.removed_bytes, usage.lease_bytes, usage.unused_bytes};
}

static bool keeps_removed_value(void *context, const struct request *request)
{
    const struct api *api = context;
    const struct item *sent = call_of(request)->sent;
    return sent && api->store->type->is_removed(api->store, sent);
}

static void prefetch(void *context, const struct text *keys, size_t count)
{
    const struct api *api = context;
    api->store->type->prefetch(api->store, keys, count);
}

static void turn_ended(void *context, unsigned worker)
{
    const struct api *api = context;
    api->store->type->flush(api->store, worker);
}

struct server_handler api_handler(struct api *api)
{
    return (struct server_handler){
        .context = api,
        .state_size = sizeof(struct call),
        .begin = begin,
        .end = end,
        .burden = burden,
        .keeps_removed_value = keeps_removed_value,
        .prefetch = prefetch,
        .turn_ended = turn_ended,
    };
}
