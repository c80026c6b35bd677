// From what the cache says to what the client hears.
#include "api/json/writer.h"
#include "api/routes/routes.h"
#include "service/base/check.h"
#include "service/base/units.h"

static const struct {
    enum problem problem;
    const char *detail;
} failures[] = {
    [CACHE_NOT_FOUND] = {PROBLEM_NOT_FOUND,
                         "No such key: it was never stored, or it has lapsed or been removed."},
    [CACHE_PRECONDITION_FAILED] = {PROBLEM_PRECONDITION_FAILED,
                                   "The key's state does not meet If-Match or If-None-Match, so "
                                   "nothing was changed. Read it again for its ETag."},
    [CACHE_LEASE_LOST] = {PROBLEM_LEASE_LOST,
                          "This lease is unknown, has lapsed, or was voided by another write or a "
                          "delete, so nothing was changed. Ask for the key again."},
    [CACHE_NOT_A_NUMBER] = {PROBLEM_NOT_A_NUMBER,
                            "The stored value is not a decimal whole number that fits 64 bits. "
                            "Store one, or delete the key to count from 0."},
    [CACHE_OVERFLOW] = {PROBLEM_OVERFLOW, "The sum would not fit a signed 64-bit number, so the "
                                          "value is unchanged."},
    [CACHE_NO_MEMORY] = {PROBLEM_OUT_OF_MEMORY,
                         "The service could not get memory for the write. Try again."},
    [CACHE_NOT_RECORDED] = {PROBLEM_STORAGE_FAILED,
                            "The journal's disk is full or failing, so the write was refused. "
                            "Reads go on, and writes will once the disk recovers."},
};

void reply_partial_failure(struct request *request, enum cache_status status, const char *member,
                           size_t count)
{
    CHECK(failures[status].detail);
    reply_problem_with(request, failures[status].problem, failures[status].detail, "\"%s\":%zu",
                       member, count);
}

void reply_cache_failure(struct request *request, enum cache_status status)
{
    CHECK(failures[status].detail);
    reply_problem(request, failures[status].problem, "%s", failures[status].detail);
}

// Takes over the caller's reference.
static void reply_entry(struct request *request, unsigned status, struct entry *entry)
{
    struct labels labels = entry_labels(entry);
    reply_label(request,
                labels.content_type.length ? labels.content_type.data : "application/octet-stream",
                "no-cache");
    if (labels.content_encoding.length)
        reply_header(request, "Content-Encoding", labels.content_encoding.data);
    // Whatever its type, a stored value runs no script and has no origin.
    reply_header(request, "Content-Security-Policy", "sandbox");
    call_of(request)->sent = entry;
    reply(request, status, entry_value(entry));
}

// An item with an entry gives the body, and the reply takes over the reference.
void reply_item(struct request *request, unsigned status, const struct cache_item *item)
{
    char etag[ETAG_LENGTH + 1], ttl[UNITS_TEXT_MAX + 1];
    if (item->stamp) {
        etag_format(item->stamp, etag);
        reply_header(request, "ETag", etag);
    }
    if (item->ttl_ms) {
        ttl[units_format_seconds(ttl, item->ttl_ms)] = '\0';
        reply_header(request, "X-TTL", ttl);
    }
    if (item->entry)
        reply_entry(request, status, item->entry);
    else if (status == 200)
        reply_json(request);
    else
        reply(request, status, TEXT(""));
}

void reply_count(struct request *request, const char *member, size_t count)
{
    buffer_append(&request->output, TEXT("{"));
    json_string(&request->output, text_of(member));
    buffer_append(&request->output, TEXT(":"));
    json_unsigned(&request->output, count);
    buffer_append(&request->output, TEXT("}\n"));
    reply_json(request);
}
