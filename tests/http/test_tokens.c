// Token files and access files: how they are read, and read again.
#include "tests/support/support.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

static const struct reply *access_of(const struct server *server, const char *token)
{
    return GET(server, "/access", .headers = {text("Authorization: Bearer %s", token)});
}

static void assert_allows(const struct server *server, const char *token, const char *level)
{
    assert_string_equal(json_string(reply_json(access_of(server, token)), "allow"), level);
}

static int count_in_log(const struct server *server, const char *part)
{
    int count = 0;
    for (const char *at = server_log(server); (at = strstr(at, part)); at++)
        count++;
    return count;
}

// Returns once the service has taken the new contents, or refused them.
static void reload(const struct server *server, const char *path, const char *contents)
{
    int before = count_in_log(server, " the tokens");
    scratch_replace(path, contents);
    kill(server->process.pid, SIGHUP);
    WAIT_UNTIL(count_in_log(server, " the tokens") > before);
}

// Single quotes stand for double ones.
static const char *json(const char *quoted)
{
    char *copy = text("%s", quoted);
    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    return copy;
}

static void every_file_and_every_line_counts(void **state UNUSED)
{
    struct server *server = server_start(
        "LAPSE_READ_TOKEN= #variable\n", "--token-file",
        scratch_file("\xEF\xBB\xBFone\r\n\r\n# old\r\n  two words \t\r\n\xEF\xBB\xBFthree"),
        "--token-file", scratch_file("four\none\n"), "--access-file",
        scratch_file(
            "\xEF\xBB\xBF[{\" Token\":\"five \",\"ALLOW\":\"Write\",\"prefix\":null}]\r\n"),
        "--access-file", scratch_file("[]"));
    static const char *const admins[] = {"one", "two words", "three", "four"};
    for (size_t i = 0; i < COUNT_OF(admins); i++)
        assert_allows(server, admins[i], "admin");
    assert_allows(server, "five", "write");
    assert_allows(server, "#variable", "read");
    assert_status(access_of(server, "# old"), 401);
    assert_status(access_of(server, ""), 401);

    server = server_start(text("LAPSE_TOKEN_FILE=%s,%s", scratch_file("a"), scratch_file("b")));
    assert_allows(server, "a", "admin");
    assert_allows(server, "b", "admin");
}

static void each_of_a_thousand_tokens_has_its_own_scope(void **state UNUSED)
{
    const char *entries = "";
    for (int i = 0; i < 1000; i++)
        entries =
            text("%s,{\"token\":\"t%d\",\"allow\":\"read\",\"prefix\":\"%d/\"}", entries, i, i);
    struct server *server = server_start("--access-file", scratch_file(text("[%s]", entries + 1)));
    for (int i = 0; i < 1000; i++)
        assert_json(reply_json(access_of(server, text("t%d", i))), "prefix", text("\"%d/\"", i));
    assert_status(access_of(server, "t1000"), 401);
}

#define ENTRY(members) "{'token':'s3cret'," members "}"
#define WRITER(members) "[" ENTRY("'allow':'write'," members) "]"

static void a_file_that_could_be_misread_stops_the_start_and_shows_no_token(void **state UNUSED)
{
    const char *const refusals[][3] = {
        {"--token-file", "# s3cret\n", "no token"},
        {"--token-file", text("s3cret\n%s", text_repeat("s3cret", 86)),
         "line 2: it is not a token"},
        {"--token-file", "[\n{'token': 's3cret'}\n]", "--access-file"},
        {"--token-file", "-----BEGIN PRIVATE KEY-----\ns3cret\n", "PEM"},
        {"--access-file", "s3cret", "line 1: it is not valid JSON"},
        {"--access-file", "[\n" ENTRY("'allow':'read'") ",\n]", "line 3"},
        {"--access-file", ENTRY("'allow':'read'"), "not a list"},
        {"--access-file", "[{'s3cret':'read'}]", "entry 1: it must be an object with token"},
        {"--access-file", "[{'token':'s3cret'}]", "allow is missing"},
        {"--access-file", "[{'allow':'read','token':' '}]", "not a token"},
        {"--access-file", "[" ENTRY("'allow':'all'") "]", "admin, write, read or metrics"},
        {"--access-file", "[" ENTRY("'allow':'admin','prefix':'a'") "]", "go only with"},
        {"--access-file", WRITER("'prefx':'a'"), "nothing else"},
        {"--access-file", WRITER("'prefix':'a','prefix':'b'"), "each once"},
        {"--access-file", WRITER("'prefix':''"), "prefix is empty"},
        {"--access-file", WRITER("'prefix':['a']"), "prefix is not a string"},
        {"--access-file", WRITER("'queues':'a'"), "not a list of names"},
        {"--access-file", WRITER("'queues':['a','*']"), "queues[1] is not a queue's name"},
        {"--access-file", "[" ENTRY("'allow':'read'") "," ENTRY("'allow':'write'") "]",
         "must differ"},
        {"--access-file",
         "[{'token':'a','allow':'write','prefix':'a/','queues':['q']},"
         "{'token':'b','allow':'read','prefix':'a/b/','queues':['q.dead']}]",
         "queues of its own"},
    };
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        const char *path = scratch_file(json(refusals[i][1]));
        struct outcome outcome = server_run(refusals[i][0], path);
        assert_contains(outcome.output, text("%s %s", refusals[i][0], path));
        assert_contains(outcome.output, refusals[i][2]);
        assert_null(strstr(outcome.output, "s3cret"));
        assert_int_equal(outcome.status, 2);
    }
}

enum {
    CALLERS = 4,
    ROTATIONS = 12
};

struct rotation {
    const struct server *server;
    const char *path;
    _Atomic int newest, in_use[CALLERS], failures;
};

// As an operator would: add the new token, move the clients to it, and then remove the old one.
static void rotate(struct rotation *rotation)
{
    const struct server *server = rotation->server;
    for (int token = 1; token <= ROTATIONS; token++) {
        scratch_replace(rotation->path, text("t%d\nt%d\n", token - 1, token));
        kill(server->process.pid, SIGHUP);
        WAIT_UNTIL(access_of(server, text("t%d", token))->status == 200);
        rotation->newest = token;
        for (int i = 0; i < CALLERS; i++)
            WAIT_UNTIL(rotation->in_use[i] == token);
        scratch_replace(rotation->path, text("t%d\n", token));
        kill(server->process.pid, SIGHUP);
        WAIT_UNTIL(access_of(server, text("t%d", token - 1))->status == 401);
    }
    rotation->newest = -1;
}

static void call_or_rotate(int index, void *shared)
{
    struct rotation *rotation = shared;
    if (index == CALLERS)
        rotate(rotation);
    for (int token; (token = rotation->newest) >= 0; scratch_clear()) {
        const char *header = text("Authorization: Bearer t%d", token);
        rotation->failures +=
            POST(rotation->server, "/keys/n?incr=1", .headers = {header})->status != 200;
        rotation->in_use[index] = token;
    }
}

static void tokens_are_rotated_under_load_with_no_failed_request(void **state UNUSED)
{
    struct rotation rotation = {.path = scratch_file("t0")};
    rotation.server = server_start("--token-file", rotation.path, "--threads", "3");
    threads_race(CALLERS + 1, call_or_rotate, &rotation);
    assert_int_equal(rotation.failures, 0);
}

static int wait_as(const struct server *server, const char *token, const char *path)
{
    return raw_open(server, text("POST %s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer "
                                 "%s\r\n\r\n",
                                 path, token));
}

static const struct reply *end_of_wait(int socket)
{
    const struct reply *reply = raw_reply(socket);
    close(socket);
    return reply;
}

static struct stream *stream_as(const struct server *server, const char *token)
{
    struct stream *stream =
        stream_open(server, "/events", .headers = {text("Authorization: Bearer %s", token)});
    assert_event(stream, "ready");
    return stream;
}

static void assert_ends(struct stream *stream)
{
    assert_null(stream_next(stream));
    assert_true(stream_ended(stream));
}

static void a_stream_or_a_wait_lasts_as_long_as_its_token_allows_it(void **state UNUSED)
{
    const char *path = scratch_file(json("[{'token':'gone','allow':'write'},"
                                         "{'token':'narrowed','allow':'write'},"
                                         "{'token':'demoted','allow':'write'},"
                                         "{'token':'kept','allow':'write'}]"));
    struct server *server = server_start("LAPSE_TOKEN=admin", "--access-file", path, "--threads=2");
    struct stream *gone = stream_as(server, "gone"), *narrowed = stream_as(server, "narrowed");
    struct stream *demoted = stream_as(server, "demoted");
    assert_status(end_of_wait(wait_as(server, "admin", "/keys/a?lease=1h")), 404);
    int waits[] = {wait_as(server, "gone", "/queues/q/claim?wait=1h"),
                   wait_as(server, "gone", "/keys/a?lease=1h"),
                   wait_as(server, "narrowed", "/queues/q/claim?wait=1h"),
                   wait_as(server, "demoted", "/queues/q/claim?wait=1h"),
                   wait_as(server, "kept", "/queues/q/claim?wait=1h")};
    int upload = raw_open(server, "PUT /keys/late HTTP/1.1\r\nHost: localhost\r\nAuthorization: "
                                  "Bearer gone\r\nContent-Length: 2\r\n\r\n1");
    assert_false(raw_readable(waits[4], 50));

    reload(server, path,
           json("[{'token':'narrowed','allow':'write','prefix':'shop/'},"
                "{'token':'demoted','allow':'read'},"
                "{'token':'kept','allow':'admin'}]"));
    assert_ends(gone);
    assert_ends(narrowed);
    assert_problem(end_of_wait(waits[0]), 401, "unauthorized");
    assert_problem(end_of_wait(waits[1]), 401, "unauthorized");
    assert_problem(end_of_wait(waits[2]), 403, "out_of_scope");
    assert_problem(end_of_wait(waits[3]), 403, "read_only");
    raw_send(upload, "2");
    assert_problem(end_of_wait(upload), 401, "unauthorized");

    server->token = "admin";
    assert_false(keys_exist(server, "/keys/late"));
    keys_store(server, "/keys/b?ttl=1ms&queue=q", "1");
    assert_json(reply_json(end_of_wait(waits[4])), "jobs.0.key", "\"b\"");
    assert_event(demoted, "expired");
}

static void a_broken_file_is_logged_and_the_old_tokens_stay(void **state UNUSED)
{
    static const char *const broken[] = {"", "[{'token':'s3cret','allow':'read'},{'tok",
                                         "[{'token':'admin','allow':'read'}]"};
    const char *path = scratch_file(json("[{'token':'old','allow':'read'}]"));
    struct server *server = server_start("LAPSE_TOKEN=admin", "--access-file", path);
    for (int i = 0; i < (int)COUNT_OF(broken); i++) {
        reload(server, path, json(broken[i]));
        assert_int_equal(count_in_log(server, "warn cannot reload the tokens"), i + 1);
        assert_allows(server, "old", "read");
        assert_allows(server, "admin", "admin");
    }
    assert_null(strstr(server_log(server), "s3cret"));
    reload(server, path, "[]");
    assert_status(access_of(server, "old"), 401);
}

static void a_change_is_noticed_with_no_signal(void **state UNUSED)
{
    const char *path = scratch_file("old");
    struct server *server = server_start("LAPSE_TOKEN=admin", "--read-token-file", path);
    struct stream *stream = stream_as(server, "old");
    scratch_replace(path, "new");
    assert_ends(stream);
    assert_allows(server, "new", "read");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(every_file_and_every_line_counts),
        TEST(each_of_a_thousand_tokens_has_its_own_scope),
        TEST(a_file_that_could_be_misread_stops_the_start_and_shows_no_token),
        TEST(tokens_are_rotated_under_load_with_no_failed_request),
        TEST(a_stream_or_a_wait_lasts_as_long_as_its_token_allows_it),
        TEST(a_broken_file_is_logged_and_the_old_tokens_stay),
        TEST(a_change_is_noticed_with_no_signal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
