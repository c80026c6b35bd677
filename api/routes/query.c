#include "api/routes/query.h"

#include <stdio.h>

#include "service/base/units.h"

#define COUNT_MAX 1000000000

const struct text cause_names[] = {TEXT_INIT("expired"), TEXT_INIT("evicted"),
                                   TEXT_INIT("deleted")};

// Each fills in its field, and returns NULL or a phrase that completes "... is".
typedef const char *parameter_parser(struct text text, void *field);

static const char *parse_duration(struct text text, void *milliseconds)
{
    return units_parse_duration(text, milliseconds);
}

static const char *parse_ttl(struct text text, void *milliseconds)
{
    *(uint64_t *)milliseconds = TTL_KEEP;
    return text_matches(text_trim(text), TEXT("keep")) ? NULL : parse_duration(text, milliseconds);
}

static const char *parse_date(struct text text, void *unix_ms)
{
    return units_parse_date(text, unix_ms);
}

static const char *parse_lease(struct text text, void *milliseconds)
{
    return parse_duration(text, milliseconds) || !*(uint64_t *)milliseconds
               ? "not a duration of 1ms or more, such as 30s"
               : NULL;
}

static const char *parse_queue(struct text text, void *name)
{
    memset(name, 0, QUEUE_NAME_ROOM);
    return text.length ? queue_name_parse(text, name) : NULL;
}

static const char *parse_truth(struct text text, void *truth)
{
    return units_parse_boolean(text, truth) ? NULL : "not true or false";
}

static const char *parse_return(struct text text, void *truth)
{
    *(bool *)truth = true;
    return text_matches(text_trim(text), TEXT("value")) ? NULL : "not known: give return=value";
}

static const char *parse_amount(struct text text, void *number)
{
    return units_parse_signed(text, number) ? NULL : "not a whole number that fits 64 bits";
}

static bool parse_within(struct text text, uint64_t *number, uint64_t least, uint64_t most)
{
    return units_parse_unsigned(text, number) && *number >= least && *number <= most;
}

static const char *parse_limit(struct text text, void *number)
{
    return parse_within(text, number, 1, LIST_LIMIT_MAX)
               ? NULL
               : "not a number from 1 to 10000 for a listing, or to 1000 for a claim";
}

static const char *parse_count(struct text text, void *number)
{
    return parse_within(text, number, 1, COUNT_MAX) ? NULL : "not a number from 1 to 1000000000";
}

static const char *parse_cost(struct text text, void *number)
{
    return parse_within(text, number, 0, COUNT_MAX) ? NULL : "not a number from 0 to 1000000000";
}

// The period may be a bare unit, as in 10/s.
static const char *parse_rate(struct text text, void *field)
{
    struct given_rate *rate = field;
    struct text count = text_split(&text, '/'), period = text_trim(text);
    char one_unit[] = "1ms";
    if (period.length && period.length < sizeof one_unit - 1 && period.data[0] > '9')
        period = (struct text){one_unit, (size_t)(text_copy(one_unit + 1, period) - one_unit)};
    bool is_valid = !parse_count(count, &rate->count) && period.length &&
                    !parse_duration(period, &rate->period_ms) && rate->period_ms;
    return is_valid ? NULL : "not a count from 1 to 1000000000 and a period, such as 100/1m";
}

static const char *parse_causes(struct text text, void *field)
{
    uint64_t *causes = field;
    for (*causes = 0; text.data;) {
        struct text name = text_trim(text_split(&text, ','));
        unsigned cause = 0;
        while (cause < CACHE_CAUSES && !text_matches(name, cause_names[cause]))
            cause++;
        if (cause == CACHE_CAUSES)
            return "not a list of expired, evicted and deleted";
        *causes |= 1U << cause;
    }
    return NULL;
}

static const char *parse_prefix(struct text text, void *field)
{
    struct given_prefix *prefix = field;
    prefix->length = text.length;
    memset(text_copy(prefix->bytes, text), 0, sizeof prefix->bytes - text.length);
    return text.length ? key_check(text) : NULL;
}

// Empty is "from the start", so that a loop can send its variable the first time round too.
static const char *parse_position(struct text text, void *field)
{
    struct given_position *given = field;
    *given = (struct given_position){.is_given = text.length > 0};
    return !given->is_given || position_parse(text, &given->position)
               ? NULL
               : "not one that this service gave out: send it back unchanged";
}

#define PARAMETER(id, text, parser, field, problem)                                                \
    [PARAMETER_##id] = {TEXT_INIT(text), parser, offsetof(struct query, field),                    \
                        sizeof((struct query *)0)->field, PROBLEM_##problem}

static const struct {
    struct text name;
    parameter_parser *parse;
    size_t offset, size;
    enum problem problem;
} parameters[PARAMETERS] = {
    PARAMETER(TTL, "ttl", parse_ttl, wishes.ttl_ms, BAD_DURATION),
    PARAMETER(EXPIRES, "expires", parse_date, wishes.expires_at, BAD_PARAMETER),
    PARAMETER(IDLE, "idle", parse_duration, wishes.idle_ms, BAD_DURATION),
    PARAMETER(PIN, "pin", parse_truth, wishes.pin, BAD_PARAMETER),
    PARAMETER(QUEUE, "queue", parse_queue, wishes.queue, BAD_PARAMETER),
    PARAMETER(PEEK, "peek", parse_truth, peek, BAD_PARAMETER),
    PARAMETER(RETURN, "return", parse_return, returns_value, BAD_PARAMETER),
    PARAMETER(INCR, "incr", parse_amount, incr, BAD_PARAMETER),
    PARAMETER(MIN, "min", parse_amount, min, BAD_PARAMETER),
    PARAMETER(MAX, "max", parse_amount, max, BAD_PARAMETER),
    PARAMETER(RATE, "rate", parse_rate, rate, BAD_PARAMETER),
    PARAMETER(BURST, "burst", parse_count, burst, BAD_PARAMETER),
    PARAMETER(COST, "cost", parse_cost, cost, BAD_PARAMETER),
    PARAMETER(LEASE, "lease", parse_lease, lease_ms, BAD_DURATION),
    PARAMETER(WAIT, "wait", parse_duration, wait_ms, BAD_DURATION),
    PARAMETER(REFRESH, "refresh", parse_duration, refresh_ms, BAD_DURATION),
    PARAMETER(PREFIX, "prefix", parse_prefix, prefix, BAD_PARAMETER),
    PARAMETER(LIMIT, "limit", parse_limit, limit, BAD_PARAMETER),
    PARAMETER(CURSOR, "cursor", parse_position, cursor, BAD_PARAMETER),
    PARAMETER(ALL, "all", parse_truth, all, BAD_PARAMETER),
    PARAMETER(TIMERS, "timers", parse_truth, timers, BAD_PARAMETER),
    PARAMETER(CAUSE, "cause", parse_causes, causes, BAD_PARAMETER),
    PARAMETER(VALUES, "values", parse_truth, values, BAD_PARAMETER),
    PARAMETER(AFTER, "after", parse_position, after, BAD_PARAMETER),
    PARAMETER(LAST_EVENT_ID, "lastEventId", parse_position, last_event_id, BAD_PARAMETER),
    PARAMETER(MAX_ATTEMPTS, "max_attempts", parse_count, max_attempts, BAD_PARAMETER),
    PARAMETER(FOR, "for", parse_duration, for_ms, BAD_DURATION),
};

const char *query_name(unsigned set)
{
    return parameters[__builtin_ctz(set)].name.data;
}

struct parsing {
    struct request *request;
    struct query *query;
    unsigned allowed, ignored;
};

static bool refuse_unknown(const struct parsing *parsing, struct text name)
{
    char known[256] = "";
    size_t length = 0;
    for (unsigned rest = parsing->allowed; rest; rest &= rest - 1)
        length += (size_t)snprintf(known + length, sizeof known - length, "%s%s",
                                   length ? ", " : "", query_name(rest));
    return reply_problem(parsing->request, PROBLEM_UNKNOWN_PARAMETER,
                         "\"%.*s\" is not a parameter of this request, which takes %s.",
                         TEXT_SHOWN(name), length ? known : "none");
}

static bool refuse_value(const struct parsing *parsing, enum parameter parameter, struct text value,
                         const char *reason)
{
    return reply_problem(parsing->request, parameters[parameter].problem, "%s: \"%.*s\" is %s.",
                         parameters[parameter].name.data, TEXT_SHOWN(value), reason);
}

static bool set_parameter(const struct parsing *parsing, enum parameter parameter,
                          struct text value)
{
    struct query *query = parsing->query;
    char *field = (char *)query + parameters[parameter].offset, earlier[sizeof query->prefix];
    size_t size = parameters[parameter].size;
    bool is_repeated = query->given >> parameter & 1;
    if (is_repeated)
        memcpy(earlier, field, size);
    const char *error = parameters[parameter].parse(value, field);
    if (!error && is_repeated && memcmp(earlier, field, size) != 0)
        error = "a second, different value: give one";
    query->given |= 1U << parameter;
    return !error || refuse_value(parsing, parameter, value, error);
}

static bool read_parameter(void *context, struct text encoded_name, struct text encoded_value)
{
    const struct parsing *parsing = context;
    char bytes[ITEM_KEY_MAX];
    struct text name, value;
    if (percent_decode(encoded_name, bytes, &name))
        return refuse_unknown(parsing, encoded_name);
    name = text_trim(name);
    if (parsing->request->method <= METHOD_HEAD && text_equals(name, TEXT("_")))
        return true;
    enum parameter parameter = 0;
    while (parameter < PARAMETERS && !text_matches(name, parameters[parameter].name))
        parameter++;
    if (parsing->ignored >> parameter & 1)
        return true;
    if (!(parsing->allowed >> parameter & 1))
        return refuse_unknown(parsing, name);

    const char *error = percent_decode(encoded_value, bytes, &value);
    return error ? refuse_value(parsing, parameter, encoded_value, error)
                 : set_parameter(parsing, parameter, value);
}

bool query_read(struct request *request, unsigned allowed, unsigned ignored, struct query *query)
{
    memset(query, 0, offsetof(struct query, prefix.bytes));
    struct parsing parsing = {request, query, allowed, ignored};
    request_each_parameter(request, read_parameter, &parsing);
    struct text header = request->headers[HEADER_X_TTL];
    if (!request->status && header.data && (allowed & QUERY(TTL)))
        set_parameter(&parsing, PARAMETER_TTL, header);
    return !request->status;
}
