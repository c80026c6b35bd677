// GET and HEAD /keys/{key}
#include <stdio.h>

#include "api/routes/routes.h"

// If-Range may also be a date, which never matches: a value can change twice in a second.
static struct byte_range range_for(const struct request *request, const struct item *item)
{
    struct text range = request->headers[HEADER_RANGE],
                validator = request->headers[HEADER_IF_RANGE];
    bool applies = range.data && request->method == METHOD_GET &&
                   (!validator.data || (!memchr(validator.data, '*', validator.length) &&
                                        etag_list_matches(validator, item->stamp, false)));
    return applies ? range_parse(range, item->value.length) : (struct byte_range){0};
}

static void reply_range(struct request *request, const struct item *item, struct byte_range range)
{
    char text[80];
    size_t size = item->value.length;
    if (range.kind == RANGE_PART) {
        snprintf(text, sizeof text, "bytes %zu-%zu/%zu", range.start,
                 range.start + range.length - 1, size);
        reply_header(request, "Content-Range", text);
        reply_value(request, 206, item,
                    (struct text){item->value.data + range.start, range.length});
        return;
    }
    struct item_headers room;
    reply_add_etag(request, item->stamp, &room);
    snprintf(text, sizeof text, "bytes */%zu", size);
    reply_header(request, "Content-Range", text);
    reply_problem(request, PROBLEM_BAD_RANGE, "The range starts beyond the value's %zu bytes.",
                  size);
}

static void answer(struct request *request)
{
    const struct call *call = call_of(request);
    const struct item *item = &call->item;
    struct conditions conditions = conditions_of(request);
    if (call->task.status != CACHE_OK || !item->stamp) {
        reply_failure(request, call->task.status != CACHE_OK ? call->task.status : CACHE_NOT_FOUND);
        return;
    }
    if (!passes_if_match(&conditions, item->stamp)) {
        reply_precondition_failed(request, item->stamp);
        return;
    }
    bool is_modified = passes_if_none_match(&conditions, item->stamp);
    struct byte_range range = is_modified ? range_for(request, item) : (struct byte_range){0};
    if (request->method == METHOD_HEAD || range.kind != RANGE_WHOLE)
        reply_header(request, "Accept-Ranges", "bytes");
    if (range.kind != RANGE_WHOLE)
        reply_range(request, item, range);
    else // a 304 is given the value too, which is not sent, so that its Content-Length is true
        reply_value(request, is_modified ? 200 : 304, item, item->value);
}

void read_get(struct request *request)
{
    struct call *call = call_of(request);
    call_new_task(request, TASK_READ)->reading =
        (struct reading){&call->name, &call->item, .count = 1,
                         .is_use = !request_only_looks(request), .max_bytes = SIZE_MAX};
    call_run(request, answer);
}
