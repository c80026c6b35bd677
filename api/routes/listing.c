// GET and DELETE /keys
#include <stdio.h>

#include "api/json/writer.h"
#include "api/routes/routes.h"

#define DEFAULT_LIMIT 100
// A page of very long keys ends early, with a cursor.
#define PAGE_KEY_BYTES_MAX (3 * MIB / 2)
// Beside the key.
#define ROW_BYTES_MAX 256

static void add_row(void *context, const struct item *item)
{
    struct request *request = context;
    struct buffer *out = &request->output;
    buffer_append(out, call_of(request)->task.listing.count > 1 ? TEXT(",{\"key\":")
                                                                : TEXT("{\"key\":"));
    json_string(out, item->key);
    buffer_append(out, TEXT(",\"size\":"));
    json_unsigned(out, item->value.length);
    json_ttl_member(out, item->settings.ttl_ms);
    json_settings_members(out, &item->settings);
    buffer_append(out, TEXT("}"));
}

static void end_page(struct request *request)
{
    const struct task *task = &call_of(request)->task;
    struct buffer *out = &request->output;
    if (task->status != CACHE_OK) {
        reply_failure(request, task->status);
        return;
    }
    if (task->listing.has_more) {
        buffer_append(out, TEXT("],\"cursor\":\""));
        position_write(out, task->listing.cursor);
        buffer_append(out, TEXT("\"}\n"));
    } else {
        buffer_append(out, TEXT("],\"cursor\":null}\n"));
    }
    reply_json(request);
}

void listing_get(struct request *request)
{
    const struct query *query = &call_of(request)->query;
    size_t limit = query->limit ?: DEFAULT_LIMIT;
    size_t most_bytes = MIN(limit * ITEM_KEY_MAX, PAGE_KEY_BYTES_MAX) + limit * ROW_BYTES_MAX;
    if (!request_reserve(request, most_bytes, listing_get))
        return;
    call_new_task(request, TASK_LIST)->listing = (struct listing){
        .prefix = query_prefix(query),
        .limit = limit,
        .max_key_bytes = PAGE_KEY_BYTES_MAX,
        .visit = add_row,
        .context = request,
        .resumes = query->cursor.is_given,
        .cursor = query->cursor.position,
    };
    buffer_append(&request->output, TEXT("{\"keys\":["));
    call_run(request, end_page);
}

static void end_deletion(struct request *request)
{
    const struct purge *purge = &call_of(request)->task.purge;
    char kept[48] = "";
    if (purge->kept)
        snprintf(kept, sizeof kept, ",\"kept\":%zu", purge->kept);
    reply_count(request, "deleted", purge->deleted, text_of(kept));
}

void listing_delete(struct request *request)
{
    const struct query *query = &call_of(request)->query;
    struct text prefix = query_prefix(query);
    if (query->all ? query->given & QUERY(PREFIX) : prefix.length == 0) {
        reply_problem(request, PROBLEM_BAD_PARAMETER,
                      "Give either a prefix that is not empty, or all=true to delete every key.");
        return;
    }
    call_new_task(request, TASK_PURGE)->purge =
        (struct purge){.prefix = prefix, .takes_timers = query->timers};
    call_run(request, end_deletion);
}
