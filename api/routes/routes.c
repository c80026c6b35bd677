// Every route is declared once, here; then the way from a request to its route.
#include "api/routes/routes.h"

#include <stdio.h>

#include "service/base/clock.h"
#include "service/base/log.h"

#define EXPIRY (QUERY(TTL) | QUERY(IDLE))
#define ROUTE(method_name, pattern, level, ...)                                                    \
    {                                                                                              \
        .method = METHOD_##method_name, .path = TEXT_INIT(pattern), .access = ACCESS_##level,      \
        __VA_ARGS__                                                                                \
    }

// The busiest come first.
const struct route routes[] = {
    // Some clients send one query on every call, so a read passes over the expiry.
    ROUTE(GET, "/keys/{key}", READ, .answer = key_get, .query = QUERY(PEEK), .ignored = EXPIRY),
    ROUTE(PUT, "/keys/{key}", WRITE, .begin = key_begin_put, .query = EXPIRY),
    ROUTE(POST, "/keys/{key}", WRITE, .begin = key_begin_post,
          .query = EXPIRY | QUERY(INCR) | QUERY(LEASE) | QUERY(WAIT)),
    ROUTE(DELETE, "/keys/{key}", WRITE, .answer = key_delete, .query = QUERY(RETURN)),
    ROUTE(PATCH, "/keys/{key}", WRITE, .begin = key_begin_patch, .query = EXPIRY),
    ROUTE(POST, "/batch/get", READ, .begin = batch_begin, .answer = batch_get),
    ROUTE(POST, "/batch/put", WRITE, .begin = batch_begin, .answer = batch_put),
    ROUTE(POST, "/batch/delete", WRITE, .begin = batch_begin, .answer = batch_delete),
    ROUTE(GET, "/keys", READ, .answer = listing_get,
          .query = QUERY(PREFIX) | QUERY(LIMIT) | QUERY(CURSOR)),
    ROUTE(DELETE, "/keys", WRITE, .answer = listing_delete, .query = QUERY(PREFIX) | QUERY(ALL)),
    ROUTE(GET, "/events", READ, .answer = events_subscribe, .runs_while_loading = true,
          .query = QUERY(PREFIX) | QUERY(CAUSE) | QUERY(VALUES) | QUERY(AFTER)),
    ROUTE(GET, "/stats", READ, .answer = stats_get, .runs_while_loading = true),
    ROUTE(GET, "/metrics", READ, .answer = metrics_get, .runs_while_loading = true),
    ROUTE(GET, "/monitors", READ, .answer = monitors_list, .runs_while_loading = true),
    ROUTE(GET, "/monitors/{name}", READ, .answer = monitors_get, .runs_while_loading = true),
    ROUTE(POST, "/monitors/{name}/start", WRITE, .answer = monitors_start),
    ROUTE(POST, "/monitors/{name}/stop", WRITE, .answer = monitors_stop),
    ROUTE(POST, "/monitors/{name}/run", WRITE, .answer = monitors_run),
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

static bool read_key(struct request *request, struct call *call)
{
    const char *error =
        percent_decode(call->name, call->key_bytes, &call->name) ?: key_check(call->name);
    if (error)
        return reply_problem(request, PROBLEM_BAD_KEY, "The key is %s.", error);
    request->key = call->name;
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
    struct api *api = call->api = context;
    const struct route *route = call->route = find_route(request, &call->name);
    call->cleanup = NULL;
    call->sent = NULL;

    enum access unrouted = request->method <= METHOD_HEAD ? ACCESS_READ : ACCESS_WRITE;
    if (request->status || !access_admit(request, api->config, route ? route->access : unrouted))
        return;
    if (!route) {
        refuse_unrouted(request);
    } else if (!route->runs_while_loading && !api->is_loaded) {
        reply_problem(request, PROBLEM_LOADING, "The journal is still loading. Try again shortly.");
    } else if ((!takes_key(route) || read_key(request, call)) &&
               (route->access != ACCESS_WRITE || check_write_headers(request, route)) &&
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
    const struct call *call = call_of(request);
    if (call->cleanup)
        call->cleanup(request);
    cache_release(api->cache, call->sent);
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
    struct cache_usage usage = cache_usage(api->cache);
    return (struct server_burden){usage.pinned_bytes, usage.lease_bytes,
                                  usage.ceiling - MIN(usage.bytes, usage.ceiling)};
}

static bool keeps_removed_value(void *context, const struct request *request)
{
    (void)context;
    const struct entry *sent = call_of(request)->sent;
    return sent && entry_is_removed(sent);
}

static void prefetch(void *context, const struct text *keys, size_t count)
{
    const struct api *api = context;
    cache_prefetch(api->cache, keys, count);
}

static void closed(void *context)
{
    struct api *api = context;
    resident_monitor_note_release(&api->resident);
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
        .closed = closed,
    };
}
