// PUT, POST, PATCH and DELETE /keys/{key}
#include "api/routes/routes.h"
#include "service/base/units.h"

#define KEEP_ALL (KEEP_DEADLINE | KEEP_IDLE | KEEP_PIN | KEEP_QUEUE)

struct conditions conditions_of(const struct request *request)
{
    return (struct conditions){request->headers[HEADER_IF_MATCH],
                               request->headers[HEADER_IF_NONE_MATCH]};
}

bool reply_precondition_failed(struct request *request, uint64_t stamp)
{
    struct item_headers room;
    reply_add_etag(request, stamp, &room);
    struct text if_match = request->headers[HEADER_IF_MATCH];
    bool is_weak = if_match.length && memmem(if_match.data, if_match.length, "W/\"", 3);
    return reply_problem(
        request, PROBLEM_PRECONDITION_FAILED,
        "The key's state does not meet If-Match or If-None-Match, so nothing was changed. %s",
        is_weak ? "A weak ETag (W/) never meets If-Match. A proxy that compresses replies makes "
                  "them weak: drop the W/ before sending it back."
                : "Read it again for its ETag.");
}

// 0 when there is no X-Lease. One that is malformed becomes a token that no lease has.
static uint64_t presented_lease(const struct request *request)
{
    struct text header = request->headers[HEADER_X_LEASE];
    uint64_t token;
    return !header.data ? 0 : units_parse_hex(header, &token) && token ? token : 1;
}

struct change *write_prepare(struct request *request, enum cache_action action, unsigned keeps)
{
    struct call *call = call_of(request);
    struct change *change = &call->change;
    *change = (struct change){
        .action = action,
        .item.key = call->name,
        .lease = presented_lease(request),
        .conditions = conditions_of(request),
    };
    // These are how locks and limits are made, and evicting one would let a second caller through.
    change->pins_if_room = action == CACHE_INCREMENT || action == CACHE_LIMIT ||
                           text_equals(change->conditions.if_none_match, TEXT("*"));
    wishes_apply(&call->query.wishes, call->query.given, call->api->config->default_ttl_ms, keeps,
                 change);
    return change;
}

void write_run(struct request *request, request_step *next)
{
    struct writing *writing = &call_new_task(request, TASK_WRITE)->writing;
    memset(writing, 0, offsetof(struct writing, outcome));
    writing->outcome.item.reference = 0;
    writing->changes = &call_of(request)->change;
    writing->count = 1;
    call_run(request, next);
}

bool write_succeeded(struct request *request)
{
    const struct task *task = &call_of(request)->task;
    if (task->status == CACHE_PRECONDITION_FAILED)
        reply_precondition_failed(request, task->writing.outcome.item.stamp);
    else if (!cache_succeeded(task->status))
        reply_failure(request, task->status);
    return cache_succeeded(task->status);
}

static void answer_write(struct request *request)
{
    const struct task *task = &call_of(request)->task;
    struct item_headers room;
    if (!write_succeeded(request))
        return;
    reply_add_etag(request, task->writing.outcome.item.stamp, &room);
    reply(request, task->status == CACHE_CREATED ? 201 : 204, TEXT(""));
}

static void store(struct request *request)
{
    if (request->body.length == 0 && request->method == METHOD_POST) {
        reply_problem(
            request, PROBLEM_MISSING_BODY,
            "A POST needs a body to store, or incr, rate or lease. Use PUT for an empty value.");
        return;
    }
    bool keeps_all = call_of(request)->query.wishes.ttl_ms == TTL_KEEP;
    unsigned keeps = request->headers[HEADER_IF_MATCH].data ? KEEP_PIN | KEEP_QUEUE : 0;
    struct change *change = keeps_all ? write_prepare(request, CACHE_REPLACE, KEEP_ALL)
                                      : write_prepare(request, CACHE_STORE, keeps);
    change->item.labels = (struct labels){request->headers[HEADER_CONTENT_TYPE],
                                          request->headers[HEADER_CONTENT_ENCODING]};
    change->item.value = buffer_text(&request->body);
    change->body = request->body;
    request->body = (struct buffer){0};
    write_run(request, answer_write);
}

static bool check_label(struct request *request, enum header header)
{
    const char *error = label_check(request->headers[header]);
    return !error || reply_problem(request, PROBLEM_BAD_HEADER, "%s is %s.",
                                   header_names[header].data, error);
}

static bool check_wishes(struct request *request)
{
    const struct query *query = &call_of(request)->query;
    const char *conflict = wishes_conflict(&query->wishes, query->given);
    return !conflict || reply_problem(request, PROBLEM_BAD_PARAMETER, "%s.", conflict);
}

void write_begin_put(struct request *request)
{
    const struct call *call = call_of(request);
    const struct wishes *wishes = &call->query.wishes;
    if (request->headers[HEADER_CONTENT_RANGE].data) {
        reply_problem(request, PROBLEM_BAD_HEADER,
                      "Content-Range would store a part as the whole. Send the whole value.");
    } else if (wishes->ttl_ms == TTL_KEEP && (call->query.given & QUERY(IDLE))) {
        reply_problem(request, PROBLEM_BAD_PARAMETER,
                      "ttl=keep keeps idle too. Leave idle out, or change it with PATCH.");
    } else if (check_wishes(request) && check_label(request, HEADER_CONTENT_TYPE) &&
               check_label(request, HEADER_CONTENT_ENCODING)) {
        size_t max_value = call->api->config->max_value;
        bool has_timer_limit = wishes->queue[0] && max_value > TIMER_VALUE_MAX;
        struct body_rules rules = {
            .limit = has_timer_limit ? TIMER_VALUE_MAX : max_value,
            .too_large = PROBLEM_VALUE_TOO_LARGE,
            .advice = has_timer_limit ? "A timer's value can be no larger."
                                      : "Store a smaller value, or raise --max-value.",
            .copies = 1,
        };
        request_read_body(request, rules, store);
    }
}

// A POST stores its body, unless one of these parameters makes it do something else.
static const struct {
    unsigned leader, companions;
    request_step *answer;
} posts[] = {
    {QUERY(INCR), QUERY(MIN) | QUERY(MAX) | QUERY_WISHES, counter_increment},
    {QUERY(RATE), QUERY(BURST) | QUERY(COST) | QUERY(PIN), counter_limit},
    {QUERY(LEASE), QUERY(WAIT) | QUERY(REFRESH), lease_get_or_wait},
};

void write_begin_post(struct request *request)
{
    unsigned given = call_of(request)->query.given;
    for (size_t i = 0; i < COUNT_OF(posts); i++) {
        unsigned strays = given & ~(posts[i].leader | posts[i].companions);
        if (!(given & posts[i].leader))
            continue;
        if (strays)
            reply_problem(request, PROBLEM_BAD_PARAMETER, "%s does not go with %s.%s",
                          query_name(strays), query_name(posts[i].leader),
                          posts[i].leader == QUERY(LEASE) && (strays & QUERY_WISHES)
                              ? " Give it on the PUT that fills the lease."
                              : "");
        else if (check_wishes(request))
            call_expect_no_body(request, posts[i].answer);
        return;
    }
    for (size_t i = 0; i < COUNT_OF(posts); i++) {
        unsigned orphans = given & posts[i].companions & ~QUERY_WISHES;
        if (orphans) {
            reply_problem(request, PROBLEM_BAD_PARAMETER, "%s needs %s beside it.",
                          query_name(orphans), query_name(posts[i].leader));
            return;
        }
    }
    write_begin_put(request);
}

static void patch(struct request *request)
{
    if (!call_of(request)->query.given) {
        reply_problem(
            request, PROBLEM_BAD_PARAMETER,
            "PATCH changes a key's settings. Give ttl, expires, idle, pin or queue in the "
            "query.");
        return;
    }
    write_prepare(request, CACHE_TOUCH, KEEP_ALL);
    write_run(request, answer_write);
}

void write_begin_patch(struct request *request)
{
    if (check_wishes(request))
        call_expect_no_body(request, patch);
}

static void answer_delete(struct request *request)
{
    const struct call *call = call_of(request);
    const struct item *taken = &call->task.writing.outcome.item;
    if (call->query.returns_value) {
        if (write_succeeded(request))
            reply_value(request, 200, taken, taken->value);
    } else if (call->task.status == CACHE_NOT_FOUND || write_succeeded(request)) {
        reply(request, 204, TEXT(""));
    }
}

void write_delete(struct request *request)
{
    const struct call *call = call_of(request);
    bool takes = call->query.returns_value;
    const struct change *change = write_prepare(request, takes ? CACHE_TAKE : CACHE_DELETE, 0);
    if (change->lease && !takes) {
        call_new_task(request, TASK_GIVE_UP)->giving_up =
            (struct giving_up){call->name, change->lease};
        call_run(request, answer_delete);
    } else {
        write_run(request, answer_delete);
    }
}
