// What each token may do on each route, the Host check, and what it takes to listen beyond
// loopback.
#include "tests/support/support.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/jobs.h"

#define TOKEN "write-secret"
#define READ_TOKEN "read-secret"
#define TOKENS "LAPSE_TOKEN=" TOKEN, "LAPSE_READ_TOKEN=" READ_TOKEN

#define ACCESS_FILE                                                                                \
    "[{\"token\":\"metrics\",\"allow\":\"metrics\"},{\"token\":\"write\",\"allow\":\"write\"},"    \
    "{\"token\":\"shop\",\"allow\":\"write\",\"prefix\":\"shop/\",\"queues\":[\"holds\"]}]"

enum right {
    NOTHING,
    COUNTING,
    READING,
    WRITING,
    EVERYTHING,
    ITS_PREFIX, // which has none of the keys or queues here
};

// `list` has a space before and after each.
static bool is_among(const char *pattern, const char *list)
{
    return strstr(list, text(" %s ", pattern));
}

// The policy, stated here so that a wrong level in the table fails. A new route is not public.
static enum right right_needed(const char *method, const char *pattern)
{
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return strcmp(pattern, "/batch/get") == 0 ? READING
               : strstr(pattern, "/monitors/")    ? EVERYTHING
                                                  : WRITING;
    if (is_among(pattern, " /healthz /readyz /openapi.yaml / /dashboard/{name} "))
        return NOTHING;
    return is_among(pattern, " /stats /metrics /monitors /monitors/{name} /queues /queues/{queue} "
                             "/access ")
               ? COUNTING
               : READING;
}

// A new route is taken to be out of a prefix's reach.
static bool is_allowed(const char *method, const char *pattern, enum right held)
{
    return held != ITS_PREFIX ? held >= right_needed(method, pattern)
                              : right_needed(method, pattern) == NOTHING ||
                                    is_among(pattern, " /keys /queues /events /access ");
}

static const char *example_path(const char *method, const char *pattern)
{
    const char *open = strchr(pattern, '{');
    if (strstr(pattern, "/claim"))
        return "/queues/a/claim?wait=0";
    if (!open)
        return strcmp(method, "DELETE") == 0 ? text("%s?all=true", pattern) : pattern;
    const char *name = strstr(pattern, "/monitors/")    ? "ttl"
                       : strstr(pattern, "/dashboard/") ? "main.js"
                       : strcmp(method, "PATCH") == 0   ? "a?ttl=1h"
                                                        : "a";
    return text("%.*s%s%s", (int)(open - pattern), pattern, name, strchr(open, '}') + 1);
}

static const char *example_body(const char *method, const char *pattern)
{
    if (strcmp(pattern, "/batch/put") == 0)
        return "{\"entries\":[{\"key\":\"a\",\"value\":\"new\"}]}";
    if (strstr(pattern, "/batch/"))
        return "{\"keys\":[\"a\"]}";
    if (strstr(pattern, "/ack") || strstr(pattern, "/defer"))
        return "{\"receipts\":[]}";
    bool stores = strcmp(method, "PUT") == 0 || strcmp(method, "POST") == 0;
    return stores && strstr(pattern, "{key}") ? "new" : "";
}

// Each request is valid, so one that is let in succeeds.
static void try_route(const struct server *server, const char *method, const char *pattern,
                      const char *authorization, enum right held)
{
    const char *path = example_path(method, pattern);
    const char *body = example_body(method, pattern);
    keys_store(server, "/keys/a", "old");
    assert_status(POST(server, "/monitors/ttl/start"), 200);
    if (jobs_count(server, "a", "ready") == 0)
        jobs_make(server, "a", "job", 1);
    int socket = raw_open(server, text("%s %s HTTP/1.1\r\nHost: localhost\r\n%sContent-Length: "
                                       "%zu\r\n\r\n%s",
                                       method, path, authorization, strlen(body), body));
    bool has_body = strcmp(method, "HEAD") != 0 && strcmp(pattern, "/events") != 0;
    const struct reply *reply = has_body ? raw_reply(socket) : raw_head(socket);
    close(socket);

    CHECK(is_allowed(method, pattern, held) ? reply->status / 100 == 2
                                            : reply->status == (held == NOTHING ? 401 : 403),
          "%s %s with \"%s\" gave %s", method, path, authorization, reply->head);
    assert_int_equal(reply_header(reply, "WWW-Authenticate") != NULL, reply->status == 401);
    if (held != EVERYTHING)
        assert_json(reply_json(GET(server, "/monitors/ttl")), "running", "true");
    if (held < WRITING || held == ITS_PREFIX) {
        assert_header(assert_body(GET(server, "/keys/a"), "old"), "X-TTL", NULL);
        assert_int_equal(jobs_count(server, "a", "ready"), 1);
    }
    if ((held == COUNTING || held == ITS_PREFIX) && right_needed(method, pattern) != NOTHING)
        assert_null(strstr(reply->body, held == COUNTING ? "\"key\"" : "\"a\""));
}

static void try_every_route(const char *authorization, enum right held)
{
    struct server *server = server_start(TOKENS, "--access-file", scratch_file(ACCESS_FILE));
    server->token = TOKEN;
    int folder_length = (int)(program_invocation_short_name - program_invocation_name);
    struct outcome table = run(text("%.*sprint_routes", folder_length, program_invocation_name));
    assert_int_equal(table.status, 0);
    assert_contains(table.output, "PUT /keys/{key}\n");
    for (char *lines = text("%s", table.output); *lines;) {
        const char *method = strsep(&lines, " "), *pattern = strsep(&lines, "\n");
        try_route(server, method, pattern, authorization, held);
        if (strcmp(method, "GET") == 0)
            try_route(server, "HEAD", pattern, authorization, held);
    }
}

static void every_route_with_no_token(void **state UNUSED)
{
    try_every_route("", NOTHING);
}

static void every_route_with_a_wrong_token(void **state UNUSED)
{
    try_every_route("Authorization: Bearer write-secreT\r\n", NOTHING);
}

static void every_route_with_the_read_token(void **state UNUSED)
{
    try_every_route("Authorization: Bearer " READ_TOKEN "\r\n", READING);
}

static void every_route_with_the_token(void **state UNUSED)
{
    try_every_route("Authorization: Bearer " TOKEN "\r\n", EVERYTHING);
}

static void every_route_with_a_metrics_token(void **state UNUSED)
{
    try_every_route("Authorization: Bearer metrics\r\n", COUNTING);
}

static void every_route_with_a_write_token(void **state UNUSED)
{
    try_every_route("Authorization: Bearer write\r\n", WRITING);
}

static void every_route_with_a_token_for_another_prefix(void **state UNUSED)
{
    try_every_route("Authorization: Bearer shop\r\n", ITS_PREFIX);
}

static const struct reply *put_as(const struct server *server, const char *authorization)
{
    return PUT(server, "/keys/a", .body = "1",
               .headers = {text("Authorization: %s", authorization)});
}

static void a_token_is_a_bearer_or_the_password_of_basic(void **state UNUSED)
{
    struct server *server = server_start(TOKENS);
    assert_status(put_as(server, "Bearer " TOKEN), 201);
    assert_status(put_as(server, "bEARER   " TOKEN " "), 204);
    assert_status(put_as(server, "Basic YWRhOndyaXRlLXNlY3JldA=="), 204);       // ada:write-secret
    assert_status(put_as(server, "basic OndyaXRlLXNlY3JldA=="), 204);           // :write-secret
    assert_problem(put_as(server, "Basic OnJlYWQtc2VjcmV0"), 403, "read_only"); // :read-secret
}

static void anything_short_of_the_token_is_refused(void **state UNUSED)
{
    const char *const attempts[] = {
        TOKEN,
        "Bearer",
        "Bearer write-secre",
        "Bearer write-secrets",
        "Token write-secret",
        "Basic",
        "Basic write-secret",
        "Basic Og==",                 // an empty password
        "Basic d3JpdGUtc2VjcmV0",     // the token with no colon
        "Basic d3JpdGUtc2VjcmV0Og==", // the token as the user
        text("Basic %s", text_repeat("QUFB", 341)),
        text("Basic %s", text_repeat("QUFB", 2000)),
    };
    // With no read token, an empty password must not pass for one.
    struct server *server = server_start("LAPSE_TOKEN=" TOKEN);
    for (size_t i = 0; i < COUNT_OF(attempts); i++) {
        const struct reply *reply =
            assert_problem(put_as(server, attempts[i]), 401, "unauthorized");
        assert_non_null(strcasestr(reply->head, "WWW-Authenticate: Bearer "));
        assert_non_null(strcasestr(reply->head, "WWW-Authenticate: Basic "));
        assert_null(strstr(reply->body, TOKEN));
    }
    assert_problem(GET(server, "/keys/a?token=" TOKEN), 401, "unauthorized");
    assert_problem(GET(server, "/nothing"), 401, "unauthorized");
    assert_problem(GET(server, "/dashboard/../keys/a"), 401, "unauthorized");
    assert_problem(POST(server, "/healthz"), 401, "unauthorized");
}

static void a_token_admits_one_request_and_not_its_connection(void **state UNUSED)
{
    struct server *server = server_start(TOKENS);
    assert_status(put_as(server, "Bearer " TOKEN), 201);
    assert_problem(GET(server, "/keys/a"), 401, "unauthorized");
}

static void token_files_may_come_from_any_editor(void **state UNUSED)
{
    struct server *server = server_start("--token-file", scratch_file("\xEF\xBB\xBF" TOKEN "\r\n"),
                                         "--read-token-file", scratch_file(READ_TOKEN "\n"));
    assert_status(put_as(server, "Bearer " TOKEN), 201);
    assert_problem(put_as(server, "Bearer " READ_TOKEN), 403, "read_only");
}

static void with_no_token_authorization_is_ignored(void **state UNUSED)
{
    assert_status(put_as(server_start(), "Bearer anything"), 201);
}

static const struct reply *get_under(const struct server *server, const char *path,
                                     const char *host)
{
    return GET(server, path, .headers = {text("Host: %s", host)});
}

static void with_no_token_only_loopback_names_are_served(void **state UNUSED)
{
    static const char *const loopback[] = {"localhost",   "LocalHost:80", "localhost.", "127.8.9.1",
                                           "a.localhost", "127.0.0.1:1",  "[::1]",      "[::1]:80"};
    static const char *const foreign[] = {
        "cache.example", "localhost.example", "notlocalhost", "127.0.0.1.example", "128.0.0.1",
        "[::2]",         "[::1].example",     "[::1",
    };
    struct server *server = server_start();
    for (size_t i = 0; i < COUNT_OF(loopback); i++)
        assert_status(get_under(server, "/stats", loopback[i]), 200);
    for (size_t i = 0; i < COUNT_OF(foreign); i++)
        assert_problem(get_under(server, "/stats", foreign[i]), 403, "forbidden_host");
    assert_problem(get_under(server, "/", "cache.example"), 403, "forbidden_host");
    assert_status(get_under(server, "/healthz", "cache.example"), 200);
    assert_status(get_under(server, "/readyz", "cache.example"), 200);
}

static void a_token_or_no_auth_lifts_the_host_check(void **state UNUSED)
{
    struct server *guarded = server_start(TOKENS);
    guarded->token = READ_TOKEN;
    assert_status(get_under(guarded, "/stats", "cache.example"), 200);
    assert_status(get_under(server_start("--no-auth"), "/stats", "cache.example"), 200);
}

static void listening_beyond_loopback_needs_a_decision(void **state UNUSED)
{
    static const char *const addresses[] = {":0", "0.0.0.0:0", "[::]:0"};
    for (size_t i = 0; i < COUNT_OF(addresses); i++) {
        struct outcome outcome = server_run("--listen", "127.0.0.1:0", "--listen", addresses[i]);
        assert_int_equal(outcome.status, 2);
        assert_contains(outcome.output, "--token-file");
        assert_contains(outcome.output, "--no-auth");
    }
    assert_status(GET(server_start(TOKENS, "--listen", ":0"), "/stats"), 401);
}

static void a_setting_that_would_leave_it_open_stops_the_start(void **state UNUSED)
{
    const struct outcome outcomes[] = {
        server_run("LAPSE_TOKEN="),
        server_run("--token-file", scratch_file("\n")),
        server_run("--token-file", TOKEN),
        server_run("--token=" TOKEN),
        server_run("LAPSE_READ_TOKEN=" READ_TOKEN),
        server_run("LAPSE_TOKEN=" TOKEN, "LAPSE_READ_TOKEN=" TOKEN),
        server_run("LAPSE_TOKEN=" TOKEN, "--no-auth"),
    };
    for (size_t i = 0; i < COUNT_OF(outcomes); i++)
        CHECK(outcomes[i].status == 2 && !strstr(outcomes[i].output, "-secret"), "%zu: %d, %s", i,
              outcomes[i].status, outcomes[i].output);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(every_route_with_no_token),
        TEST(every_route_with_a_wrong_token),
        TEST(every_route_with_the_read_token),
        TEST(every_route_with_the_token),
        TEST(every_route_with_a_metrics_token),
        TEST(every_route_with_a_write_token),
        TEST(every_route_with_a_token_for_another_prefix),
        TEST(a_token_is_a_bearer_or_the_password_of_basic),
        TEST(anything_short_of_the_token_is_refused),
        TEST(a_token_admits_one_request_and_not_its_connection),
        TEST(token_files_may_come_from_any_editor),
        TEST(with_no_token_authorization_is_ignored),
        TEST(with_no_token_only_loopback_names_are_served),
        TEST(a_token_or_no_auth_lifts_the_host_check),
        TEST(listening_beyond_loopback_needs_a_decision),
        TEST(a_setting_that_would_leave_it_open_stops_the_start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
