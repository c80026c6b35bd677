// From what the store says to what the client hears.
#include "api/json/writer.h"
#include "api/routes/routes.h"
#include "service/base/check.h"
#include "service/base/clock.h"
#include "service/base/units.h"

static const struct {
    enum problem problem;
    const char *detail;
} failures[] = {
    [CACHE_NOT_FOUND] = {PROBLEM_NOT_FOUND,
                         "No such key: it was never stored, or it has lapsed or been removed."},
    [CACHE_LEASE_LOST] = {PROBLEM_LEASE_LOST,
                          "This lease is unknown, has lapsed, or was voided by another write or a "
                          "delete, so nothing was changed. Ask for the key again."},
    [CACHE_NOT_A_NUMBER] = {PROBLEM_NOT_A_NUMBER,
                            "The stored value is not a decimal whole number that fits 64 bits. "
                            "Store one, or delete the key to count from 0."},
    [CACHE_OVERFLOW] = {PROBLEM_OVERFLOW, "The sum would not fit a signed 64-bit number, so the "
                                          "value is unchanged."},
    [CACHE_NOT_A_LIMITER] = {PROBLEM_NOT_A_LIMITER,
                             "The key holds a value that rate did not store. Use another key, or "
                             "delete this one."},
    [CACHE_BAD_TIMER] = {PROBLEM_BAD_PARAMETER,
                         "A timer needs a deadline and its pin, so nothing was changed. Give ttl, "
                         "expires or idle, or an empty queue= to make it an ordinary key."},
    [CACHE_TIMER_TOO_LARGE] = {PROBLEM_VALUE_TOO_LARGE,
                               "A timer's value is limited to 1048576 bytes. Store a smaller one."},
    [CACHE_NO_ROOM] = {PROBLEM_NO_ROOM,
                       "Pinned entries and jobs leave no room for this write, so it changed "
                       "nothing. They may take three quarters of the limits. Acknowledge jobs, "
                       "delete pinned keys, or raise --max-memory or --max-entries."},
    [CACHE_TOO_MANY_QUEUES] = {PROBLEM_NO_ROOM,
                               "There are 1000 queues already, which is the limit. A queue goes "
                               "when its last timer and job have."},
    [CACHE_FOREIGN_JOB] = {PROBLEM_OUT_OF_SCOPE,
                           "The queue's next job is from before it was given to this token's "
                           "prefix, and lies outside it. Claim that with a wider token."},
    [CACHE_STALE_CURSOR] = {PROBLEM_BAD_PARAMETER,
                            "cursor: it is from another node, or from before a restart. List from "
                            "the start."},
    [CACHE_NO_MEMORY] = {PROBLEM_OUT_OF_MEMORY,
                         "The service could not get memory for this request. Try again."},
    [CACHE_NOT_RECORDED] = {PROBLEM_STORAGE_FAILED,
                            "The journal's disk is full or failing, so the write was refused. "
                            "Reads go on, and writes will once the disk recovers."},
    [CACHE_NOT_DURABLE] = {PROBLEM_NOT_DURABLE,
                           "The change was made, but the journal's disk failed before it was "
                           "recorded. It will be once the disk recovers, and is lost if the "
                           "service stops first."},
};

void reply_failure(struct request *request, enum cache_status status)
{
    CHECK(status < COUNT_OF(failures) && failures[status].detail);
    reply_problem(request, failures[status].problem, "%s", failures[status].detail);
}

void reply_count(struct request *request, const char *member, size_t count, struct text more)
{
    enum cache_status status = call_of(request)->task.status;
    if (!cache_succeeded(status) && status != CACHE_NOT_FOUND) {
        CHECK(status < COUNT_OF(failures) && failures[status].detail);
        reply_problem_with(request, failures[status].problem, failures[status].detail, "\"%s\":%zu",
                           member, count);
        return;
    }
    struct buffer *out = &request->output;
    buffer_append(out, TEXT("{"));
    json_string(out, text_of(member));
    buffer_append(out, TEXT(":"));
    json_unsigned(out, count);
    buffer_append(out, more);
    buffer_append(out, TEXT("}\n"));
    reply_json(request);
}

void reply_add_etag(struct request *request, uint64_t stamp, struct item_headers *room)
{
    if (!stamp)
        return;
    etag_format(stamp, room->etag);
    reply_header(request, "ETag", room->etag);
}

static void add_seconds(struct request *request, const char *name, uint64_t milliseconds,
                        char *room)
{
    if (!milliseconds)
        return;
    room[units_format_seconds(room, milliseconds)] = '\0';
    reply_header(request, name, room);
}

void reply_add_ttl(struct request *request, uint64_t ttl_ms, struct item_headers *room)
{
    add_seconds(request, "X-TTL", ttl_ms, room->ttl);
}

// False if it has none.
static bool add_settings(struct request *request, const struct settings *settings,
                         struct item_headers *room)
{
    add_seconds(request, "X-Idle", settings->idle_ms, room->idle);
    if (settings->fixed_deadline) {
        room->expires[units_format_date(room->expires,
                                        clock_to_wall_ms(settings->fixed_deadline))] = '\0';
        reply_header(request, "X-Expires", room->expires);
    }
    if (settings->is_pinned)
        reply_header(request, "X-Pinned", "true");
    if (settings->queue[0])
        reply_header(request, "X-Queue", settings->queue);
    return settings->deadline || settings->is_pinned;
}

bool request_only_looks(const struct request *request)
{
    return request->method == METHOD_HEAD || call_of(request)->query.peek;
}

void reply_value(struct request *request, unsigned status, const struct item *item,
                 struct text body)
{
    struct item_headers room;
    const struct labels *labels = &item->labels;
    bool shows_settings =
        request_only_looks(request) && add_settings(request, &item->settings, &room);
    reply_add_etag(request, item->stamp, &room);
    reply_add_ttl(request, item->settings.ttl_ms, &room);
    // A browser lays a 304's headers over those that it has stored, so it would go on showing a
    // deadline or a setting that has gone.
    if (status == 304 && !item->settings.ttl_ms)
        reply_header(request, "X-TTL", "0");
    reply_label(request,
                labels->content_type.length ? labels->content_type.data
                                            : "application/octet-stream",
                shows_settings ? "no-store" : "no-cache");
    if (labels->content_encoding.length)
        reply_header(request, "Content-Encoding", labels->content_encoding.data);
    // Whatever its type, a stored value runs no script and has no origin.
    reply_header(request, "Content-Security-Policy", "sandbox");
    call_of(request)->sent = item;
    reply(request, status, body);
}
