// /batch/get, /batch/put and /batch/delete
#include <stdlib.h>

#include "api/json/writer.h"
#include "api/routes/batch_body.h"
#include "api/routes/routes.h"

// What an entry of a reply usually takes beside its key and value.
#define ROW_BYTES 128

void batch_begin(struct request *request)
{
    struct body_rules rules = {
        .limit = BATCH_BYTES_MAX,
        .too_large = PROBLEM_BATCH_TOO_LARGE,
        .advice = "Split the batch.",
        .copies = 2, // the text, and the strings parsed from it
    };
    struct text coding = request->headers[HEADER_CONTENT_ENCODING];
    if (coding.length && !text_matches(coding, TEXT("identity")))
        reply_problem(request, PROBLEM_BAD_HEADER,
                      "Content-Encoding: a batch cannot be compressed. Send plain JSON.");
    else
        request_read_body(request, rules, call_of(request)->route->answer);
}

// The text is not needed once it has been parsed.
static bool accept_body(struct request *request, const struct batch_body *body, bool is_valid)
{
    buffer_free(&request->body);
    return is_valid || reply_problem(request, body->problem, "%s", body->detail);
}

// For going through the keys in order.
static struct text next_key(const struct request *request, const struct batch_body *body,
                            size_t index)
{
    if (index % CACHE_PREFETCH_MAX == 0)
        cache_prefetch(call_of(request)->api->cache, body->keys + index, body->count - index);
    return body->keys[index];
}

static void release_items(struct request *request)
{
    struct call *call = call_of(request);
    for (size_t i = 0; i < call->batch.count; i++)
        cache_release(call->api->cache, call->batch.items[i].entry);
    free(call->batch.items);
    call->cleanup = NULL;
}

static void write_row(struct buffer *out, const struct cache_item *item)
{
    if (!item->entry) {
        buffer_append(out, TEXT("null"));
        return;
    }
    char etag[ETAG_LENGTH + 1];
    etag_format(item->stamp, etag);
    buffer_append(out, TEXT("{\"key\":"));
    json_string(out, entry_key(item->entry));
    json_value_members(out, item->entry);
    buffer_append(out, TEXT(",\"etag\":\"\\"));
    buffer_append(out, (struct text){etag, ETAG_LENGTH - 1});
    buffer_append(out, TEXT("\\\"\""));
    json_ttl_member(out, item->ttl_ms);
    buffer_append(out, TEXT("}"));
}

static void refuse_large_reply(struct request *request)
{
    reply_problem(
        request, PROBLEM_BATCH_TOO_LARGE,
        "The reply would be over the limit of %zu bytes. Ask for fewer keys, or GET large "
        "values one by one.",
        BATCH_BYTES_MAX);
}

static void write_items(struct request *request)
{
    const struct batch *batch = &call_of(request)->batch;
    size_t estimate = MIN(batch->reply_bytes + batch->count * ROW_BYTES, BATCH_BYTES_MAX);
    if (!request_reserve(request, estimate, write_items))
        return;
    struct buffer *out = &request->output;
    out->limit = BATCH_BYTES_MAX;
    buffer_grow(out, estimate);
    buffer_append(out, TEXT("{\"entries\":["));
    for (size_t i = 0; i < batch->count && !out->failure; i++) {
        if (i)
            buffer_append(out, TEXT(","));
        write_row(out, &batch->items[i]);
    }
    buffer_append(out, TEXT("]}\n"));
    release_items(request);
    if (out->failure == BUFFER_OVER_LIMIT) {
        buffer_free(out);
        refuse_large_reply(request);
    } else {
        reply_json(request);
    }
}

// Takes only references, so a reply that would be too large is refused before any is copied.
static bool find_items(struct request *request, const struct batch_body *body)
{
    struct call *call = call_of(request);
    struct batch *batch = &call->batch;
    *batch = (struct batch){.items = reallocarray(NULL, body->count + 1, sizeof *batch->items)};
    if (!batch->items)
        return reply_out_of_memory(request);
    call->cleanup = release_items;
    while (batch->count < body->count && batch->reply_bytes <= BATCH_BYTES_MAX) {
        struct text key = next_key(request, body, batch->count);
        struct cache_item *item = &batch->items[batch->count++];
        if (cache_get(call->api->cache, key, item))
            batch->reply_bytes += key.length + entry_value(item->entry).length;
    }
    if (batch->reply_bytes > BATCH_BYTES_MAX)
        refuse_large_reply(request);
    return !request->status;
}

void batch_get(struct request *request)
{
    struct batch_body body;
    bool found =
        accept_body(request, &body, batch_body_read_keys(&body, buffer_text(&request->body))) &&
        find_items(request, &body);
    batch_body_free(&body);
    if (found)
        write_items(request);
}

static void store_entries(struct request *request, const struct batch_body *body)
{
    for (size_t stored = 0; stored < body->count; stored++) {
        const struct batch_entry *each = &body->entries[stored];
        struct text key = next_key(request, body, stored);
        struct cache_change change = {
            .action = CACHE_STORE,
            .key = key,
            .entry = entry_create(key, each->labels, each->value),
            .ttl_ms = each->ttl_ms,
            .idle_ms = each->idle_ms,
        };
        struct cache_item item;
        enum cache_status status = change.entry
                                       ? cache_apply(call_of(request)->api->cache, &change, &item)
                                       : CACHE_NO_MEMORY;
        if (status != CACHE_OK && status != CACHE_CREATED) {
            reply_partial_failure(request, status, "stored", stored);
            return;
        }
    }
    reply_count(request, "stored", body->count);
}

void batch_put(struct request *request)
{
    struct batch_body body;
    if (accept_body(request, &body,
                    batch_body_read_entries(&body, buffer_text(&request->body),
                                            call_of(request)->api->config)))
        store_entries(request, &body);
    batch_body_free(&body);
}

static void delete_keys(struct request *request, const struct batch_body *body)
{
    size_t deleted = 0;
    for (size_t i = 0; i < body->count; i++) {
        struct cache_change change = {.action = CACHE_DELETE, .key = next_key(request, body, i)};
        struct cache_item item;
        enum cache_status status = cache_apply(call_of(request)->api->cache, &change, &item);
        if (status != CACHE_OK && status != CACHE_NOT_FOUND) {
            reply_partial_failure(request, status, "deleted", deleted);
            return;
        }
        deleted += status == CACHE_OK;
    }
    reply_count(request, "deleted", deleted);
}

void batch_delete(struct request *request)
{
    struct batch_body body;
    if (accept_body(request, &body, batch_body_read_keys(&body, buffer_text(&request->body))))
        delete_keys(request, &body);
    batch_body_free(&body);
}
