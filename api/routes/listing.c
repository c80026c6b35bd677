// GET and DELETE /keys. Both walk the whole cache, in slices.
#include "api/json/writer.h"
#include "api/routes/routes.h"

#define DEFAULT_LIMIT 100
// A page of very long keys ends early, with a cursor.
#define PAGE_BYTES_MAX (2 * MIB)
// With every byte of its key escaped.
#define ROW_BYTES_MAX (2 * ENTRY_KEY_MAX + 64)

static size_t limit_of(const struct call *call)
{
    return call->query.numbers[PARAMETER_LIMIT] ?: DEFAULT_LIMIT;
}

// A page is full only once one more key has been seen, so the last page has no cursor.
static bool add_row(void *context, struct entry *entry, const struct cache_expiry *expiry,
                    uint64_t ttl_ms)
{
    struct request *request = context;
    struct listing *listing = &call_of(request)->listing;
    struct buffer *out = &request->output;
    if (expiry->deadline && !ttl_ms)
        return true;
    listing->is_full = listing->count == limit_of(call_of(request)) ||
                       out->length + 2 * (size_t)ROW_BYTES_MAX > PAGE_BYTES_MAX;
    if (listing->is_full)
        return false;
    buffer_append(out, listing->count++ ? TEXT(",{\"key\":") : TEXT("{\"key\":"));
    json_string(out, entry_key(entry));
    buffer_append(out, TEXT(",\"size\":"));
    json_unsigned(out, entry_value(entry).length);
    json_ttl_member(out, ttl_ms);
    buffer_append(out, TEXT("}"));
    return true;
}

static void end_page(struct request *request)
{
    const struct call *call = call_of(request);
    struct buffer *out = &request->output;
    if (call->listing.is_full) {
        buffer_append(out, TEXT("],\"cursor\":\""));
        position_write(out,
                       (struct position){history_epoch(call->api->history), call->listing.cursor});
        buffer_append(out, TEXT("\"}\n"));
    } else {
        buffer_append(out, TEXT("],\"cursor\":null}\n"));
    }
    reply_json(request);
}

static void list_more(struct request *request)
{
    struct call *call = call_of(request);
    while (!request_slice_is_over(request)) {
        cache_walk(call->api->cache, &call->listing.cursor, query_prefix(&call->query), add_row,
                   request);
        if (call->listing.is_full || call->listing.cursor == CACHE_WALK_END) {
            end_page(request);
            return;
        }
    }
    request_yield(request, list_more);
}

void listing_get(struct request *request)
{
    struct call *call = call_of(request);
    bool resumes = call->query.given & QUERY(CURSOR);
    if (resumes && call->query.position.epoch != history_epoch(call->api->history)) {
        reply_problem(request, PROBLEM_BAD_PARAMETER,
                      "cursor: it is from another node, or from before a restart. List from the "
                      "start.");
        return;
    }
    if (!request_reserve(request, MIN(limit_of(call) * ROW_BYTES_MAX, PAGE_BYTES_MAX), listing_get))
        return;
    call->listing =
        (struct listing){.cursor = resumes ? call->query.position.number : CACHE_WALK_START};
    buffer_append(&request->output, TEXT("{\"keys\":["));
    list_more(request);
}

static void delete_more(struct request *request)
{
    struct call *call = call_of(request);
    enum cache_status status;
    while ((status = cache_purge(call->api->cache, &call->purge)) == CACHE_OK &&
           call->purge.entries != CACHE_WALK_END) {
        if (request_slice_is_over(request)) {
            request_yield(request, delete_more);
            return;
        }
    }
    if (status == CACHE_OK)
        reply_count(request, "deleted", call->purge.deleted);
    else
        reply_partial_failure(request, status, "deleted", call->purge.deleted);
}

void listing_delete(struct request *request)
{
    struct call *call = call_of(request);
    struct text prefix = query_prefix(&call->query);
    bool all = call->query.numbers[PARAMETER_ALL];
    if (all ? call->query.given & QUERY(PREFIX) : prefix.length == 0) {
        reply_problem(request, PROBLEM_BAD_PARAMETER,
                      "Give either a prefix that is not empty, or all=true to delete every key.");
        return;
    }
    call->purge = (struct cache_purge){prefix, CACHE_WALK_START, CACHE_WALK_START, 0};
    delete_more(request);
}
