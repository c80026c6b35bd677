#include "api/routes/query.h"

#include <stdio.h>

#include "service/base/units.h"
#include "service/cache/cache.h"

#define LEASE_MAX_MS (60 * 60 * 1000ULL)

const struct text cause_names[] = {TEXT_INIT("expired"), TEXT_INIT("evicted"),
                                   TEXT_INIT("deleted")};

static const char *parse_ttl(struct text text, uint64_t *number)
{
    *number = CACHE_KEEP;
    return text_matches(text_trim(text), TEXT("keep")) ? NULL : units_parse_duration(text, number);
}

static const char *parse_lease(struct text text, uint64_t *number)
{
    bool is_valid = !units_parse_duration(text, number) && *number && *number <= LEASE_MAX_MS;
    return is_valid ? NULL : "not a duration from 1ms to 1h";
}

static const char *parse_truth(struct text text, uint64_t *number)
{
    bool truth;
    bool is_valid = units_parse_boolean(text, &truth);
    *number = truth;
    return is_valid ? NULL : "not true or false";
}

static const char *parse_return(struct text text, uint64_t *number)
{
    *number = true;
    return text_matches(text_trim(text), TEXT("value")) ? NULL : "not known: give return=value";
}

static const char *parse_amount(struct text text, uint64_t *number)
{
    return units_parse_signed(text, (int64_t *)number) ? NULL
                                                       : "not a whole number that fits 64 bits";
}

static const char *parse_limit(struct text text, uint64_t *number)
{
    bool is_valid = units_parse_unsigned(text, number) && *number && *number <= LIST_LIMIT_MAX;
    return is_valid ? NULL : "not a number from 1 to 10000";
}

static const char *parse_causes(struct text text, uint64_t *number)
{
    for (*number = 0; text.data;) {
        struct text name = text_trim(text_split(&text, ','));
        unsigned cause = 0;
        while (cause < CACHE_CAUSES && !text_matches(name, cause_names[cause]))
            cause++;
        if (cause == CACHE_CAUSES)
            return "not a list of expired, evicted and deleted";
        *number |= 1U << cause;
    }
    return NULL;
}

static const char *parse_prefix(struct text text, uint64_t *number)
{
    *number = text.length;
    return text.length ? key_check(text) : NULL;
}

// Empty is "from the start", so that a loop can send its variable the first time round too.
static const char *parse_position(struct text text, uint64_t *number)
{
    struct position position = {0};
    bool is_valid = text.length == 0 || position_parse(text, &position);
    *number = position.epoch ^ position.number; // only to compare with a repeat
    return is_valid ? NULL : "not one that this service gave out: send it back unchanged";
}

static const struct {
    struct text name;
    const char *(*parse)(struct text text, uint64_t *number);
    enum problem problem;
} parameters[PARAMETERS] = {
    [PARAMETER_TTL] = {TEXT_INIT("ttl"), parse_ttl, PROBLEM_BAD_DURATION},
    [PARAMETER_IDLE] = {TEXT_INIT("idle"), units_parse_duration, PROBLEM_BAD_DURATION},
    [PARAMETER_PEEK] = {TEXT_INIT("peek"), parse_truth, PROBLEM_BAD_PARAMETER},
    [PARAMETER_RETURN] = {TEXT_INIT("return"), parse_return, PROBLEM_BAD_PARAMETER},
    [PARAMETER_INCR] = {TEXT_INIT("incr"), parse_amount, PROBLEM_BAD_PARAMETER},
    [PARAMETER_LEASE] = {TEXT_INIT("lease"), parse_lease, PROBLEM_BAD_DURATION},
    [PARAMETER_WAIT] = {TEXT_INIT("wait"), units_parse_duration, PROBLEM_BAD_DURATION},
    [PARAMETER_PREFIX] = {TEXT_INIT("prefix"), parse_prefix, PROBLEM_BAD_PARAMETER},
    [PARAMETER_LIMIT] = {TEXT_INIT("limit"), parse_limit, PROBLEM_BAD_PARAMETER},
    [PARAMETER_CURSOR] = {TEXT_INIT("cursor"), parse_position, PROBLEM_BAD_PARAMETER},
    [PARAMETER_ALL] = {TEXT_INIT("all"), parse_truth, PROBLEM_BAD_PARAMETER},
    [PARAMETER_CAUSE] = {TEXT_INIT("cause"), parse_causes, PROBLEM_BAD_PARAMETER},
    [PARAMETER_VALUES] = {TEXT_INIT("values"), parse_truth, PROBLEM_BAD_PARAMETER},
    [PARAMETER_AFTER] = {TEXT_INIT("after"), parse_position, PROBLEM_BAD_PARAMETER},
};

struct reading {
    struct request *request;
    struct query *query;
    unsigned allowed, ignored;
};

static bool refuse_unknown(const struct reading *reading, struct text name)
{
    char known[128] = "";
    size_t length = 0;
    for (enum parameter each = 0; each < PARAMETERS; each++)
        if (reading->allowed >> each & 1)
            length += (size_t)snprintf(known + length, sizeof known - length, "%s%s",
                                       length ? ", " : "", parameters[each].name.data);
    return reply_problem(reading->request, PROBLEM_UNKNOWN_PARAMETER,
                         "\"%.*s\" is not a parameter of this request, which takes %s.",
                         TEXT_SHOWN(name), length ? known : "none");
}

static bool refuse_value(const struct reading *reading, enum parameter parameter, struct text value,
                         const char *reason)
{
    return reply_problem(reading->request, parameters[parameter].problem, "%s: \"%.*s\" is %s.",
                         parameters[parameter].name.data, TEXT_SHOWN(value), reason);
}

static bool set_parameter(const struct reading *reading, enum parameter parameter,
                          struct text value)
{
    struct query *query = reading->query;
    uint64_t number;
    const char *error = parameters[parameter].parse(value, &number);
    if (error)
        return refuse_value(reading, parameter, value, error);
    bool is_prefix = parameter == PARAMETER_PREFIX;
    if ((query->given >> parameter & 1) &&
        (number != query->numbers[parameter] ||
         (is_prefix && !text_equals(value, query_prefix(query)))))
        return refuse_value(reading, parameter, value, "a second, different value: give one");

    query->numbers[parameter] = number;
    if (is_prefix)
        memcpy(query->prefix, value.data, value.length);
    if (parameters[parameter].parse != parse_position || position_parse(value, &query->position))
        query->given |= 1U << parameter;
    return true;
}

static bool read_parameter(void *context, struct text encoded_name, struct text encoded_value)
{
    const struct reading *reading = context;
    char bytes[ENTRY_KEY_MAX];
    struct text name, value;
    if (percent_decode(encoded_name, bytes, &name))
        return refuse_unknown(reading, encoded_name);
    name = text_trim(name);
    if (reading->request->method <= METHOD_HEAD && text_equals(name, TEXT("_")))
        return true;
    enum parameter parameter = 0;
    while (parameter < PARAMETERS && !text_matches(name, parameters[parameter].name))
        parameter++;
    if (reading->ignored >> parameter & 1)
        return true;
    if (!(reading->allowed >> parameter & 1))
        return refuse_unknown(reading, name);

    const char *error = percent_decode(encoded_value, bytes, &value);
    return error ? refuse_value(reading, parameter, encoded_value, error)
                 : set_parameter(reading, parameter, value);
}

bool query_read(struct request *request, unsigned allowed, unsigned ignored, struct query *query)
{
    memset(query, 0, offsetof(struct query, prefix));
    struct reading reading = {request, query, allowed, ignored};
    request_each_parameter(request, read_parameter, &reading);
    struct text header = request->headers[HEADER_X_TTL];
    if (!request->status && header.data && (allowed & QUERY(TTL)))
        set_parameter(&reading, PARAMETER_TTL, header);
    return !request->status;
}
