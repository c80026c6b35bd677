// SIGTERM and SIGINT.
#include "tests/support/slow.h"
#include "tests/support/support.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define CLIENTS 12

static bool refuses_connections(const struct server *server)
{
    int socket = raw_try_connect(server);
    if (socket >= 0)
        close(socket);
    return socket < 0;
}

// Returns once the server has read the head, and asks for the one byte of the body.
static int begin_request(const struct server *server, const char *line)
{
    int socket = raw_open(server, text("%s HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1\r\n"
                                       "Expect: 100-continue\r\n\r\n",
                                       line));
    assert_status(raw_head(socket), 100);
    return socket;
}

static const struct reply *finish_request(int socket)
{
    raw_send(socket, "1");
    const struct reply *reply = assert_header(raw_reply(socket), "Connection", "close");
    close(socket);
    return reply;
}

static void what_is_in_flight_finishes_and_what_waits_is_ended(void **state UNUSED)
{
    struct server *server = server_start("--threads", "3");
    char *value = text_repeat("0123456", 400000), *received = scratch_alloc(strlen(value));
    keys_store(server, "/keys/large", value);
    assert_status(POST(server, "/keys/leased?lease=1h"), 404);
    int waiter = raw_open(server, raw_request("POST /keys/leased?lease=1h"));
    struct stream *stream = stream_open(server, "/events");
    assert_event(stream, "ready");
    int idle = raw_connect(server), download = slow_download(server, "/keys/large");
    int upload = begin_request(server, "PUT /keys/a");
    int probe = begin_request(server, "GET /readyz");
    int subscriber = begin_request(server, "GET /events");

    kill(server->process.pid, SIGTERM);
    WAIT_UNTIL(refuses_connections(server));
    assert_header(assert_problem(raw_reply(waiter), 503, "stopping"), "Retry-After", "1");
    assert_null(stream_next(stream));
    assert_true(stream_ended(stream));
    assert_true(raw_closed(idle));
    assert_status(finish_request(upload), 201);
    assert_problem(finish_request(probe), 503, "stopping");
    assert_contains(assert_status(finish_request(subscriber), 200)->body, "retry:");
    assert_true(raw_read(download, received, strlen(value)));
    assert_true(strcmp(received, value) == 0);
    slow_close_all((int[]){waiter, idle, download}, 3);
    server_stop(server);
}

static void requests_that_were_not_yet_accepted_are_answered(void **state UNUSED)
{
    struct server *server = server_start("--threads", "1");
    int sockets[500];
    server_pause(server);
    for (size_t i = 0; i < COUNT_OF(sockets); i++)
        sockets[i] = raw_open(server, raw_request("GET /healthz"));
    kill(server->process.pid, SIGTERM);
    server_resume(server);
    for (size_t i = 0; i < COUNT_OF(sockets); i++)
        assert_status(raw_reply(sockets[i]), 200);
    slow_close_all(sockets, COUNT_OF(sockets));
    server_stop(server);
}

struct load {
    pid_t server;
    int sockets[CLIENTS];
    const char *requests[4];
    _Atomic int started, cut;
};

// The last client to get going sends the signal. Each goes on until its connection ends.
static void keep_asking(int index, void *shared)
{
    struct load *load = shared;
    int socket = load->sockets[index];
    const char *request = load->requests[(size_t)index % COUNT_OF(load->requests)];
    bool stays_ahead = index % 3 == 0; // so that there is unread input when the server closes
    if (stays_ahead)
        raw_send(socket, request);
    for (int count = 1;; count++) {
        raw_send(socket, request);
        const struct reply *reply = raw_reply(socket);
        if (reply->status == 0) {
            load->cut += *reply->head != '\0';
            break;
        }
        if (count == 5 && ++load->started == CLIENTS)
            kill(load->server, SIGTERM);
        scratch_clear();
    }
    close(socket);
}

static void under_full_load_no_reply_that_began_is_cut(void **state UNUSED)
{
    for (int round = 0; round < 4; round++) {
        struct server *server = server_start("--threads", "2");
        keys_store(server, "/keys/small", "1");
        keys_store(server, "/keys/large", text_repeat("v", 2 * MIB));
        keys_fill(server, "k", 2000, "1", "1h");
        struct load load = {
            .server = server->process.pid,
            .requests = {raw_request("GET /keys/large"), raw_request("GET /keys/small"),
                         raw_request("GET /keys?limit=10000"),
                         text("%s%s", slow_put_head("/keys/a", 50000), text_repeat("x", 50000))},
        };
        for (int i = 0; i < CLIENTS; i++)
            load.sockets[i] = raw_connect(server);
        http_disconnect();
        threads_race(CLIENTS, keep_asking, &load);
        assert_int_equal(load.started, CLIENTS);
        assert_int_equal(load.cut, 0);
        server_stop(server);
    }
}

// --timeout is longer than the harness would wait.
static void stalled_clients_cannot_hold_it_up(void **state UNUSED)
{
    struct server *server = server_start("--timeout", "1h");
    keys_store(server, "/keys/large", text_repeat("v", 2 * MIB));
    int stalled[] = {raw_open(server, "GET /sta"), begin_request(server, "PUT /keys/a"),
                     slow_download(server, "/keys/large")};
    double asked_at = now_ms();
    server_stop(server);
    assert_in_range(now_ms() - asked_at, 3000, 5000);
    slow_close_all(stalled, COUNT_OF(stalled));
}

static void no_other_signal_of_habit_ends_it(void **state UNUSED)
{
    static const int signals[] = {SIGHUP, SIGUSR1, SIGUSR2, SIGQUIT, SIGALRM};
    struct server *server = server_start();
    keys_store(server, "/keys/a", "kept");
    kill(server->process.pid, SIGPIPE);
    kill(server->process.pid, SIGWINCH);
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        kill(server->process.pid, signals[i]);
        WAIT_UNTIL(strstr(server_log(server), text(" SIG%s", sigabbrev_np(signals[i]))));
        assert_body(GET(server, "/keys/a"), "kept");
    }
}

// The kernel gives the first process of a container no default action for a signal.
static void both_signals_stop_it_as_pid_1(void **state UNUSED)
{
    static const int signals[] = {SIGTERM, SIGINT};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        if (unshare(CLONE_NEWPID) != 0)
            skip();
        // The leak checker would look for its threads in the outer namespace's /proc.
        struct server *server = server_launch(WORDS("ASAN_OPTIONS=detect_leaks=0"), NULL);
        int own = open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC);
        assert_return_code(setns(own, CLONE_NEWPID), 0);
        close(own);
        assert_contains(text_of_file(text("/proc/%d/status", server->process.pid), NULL),
                        text("\t%d\t1\n", server->process.pid));
        kill(server_ready(server)->process.pid, signals[i]);
        assert_int_equal(process_wait(&server->process), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(what_is_in_flight_finishes_and_what_waits_is_ended),
        TEST(requests_that_were_not_yet_accepted_are_answered),
        TEST(under_full_load_no_reply_that_began_is_cut),
        TEST(stalled_clients_cannot_hold_it_up),
        TEST(no_other_signal_of_habit_ends_it),
        TEST(both_signals_stop_it_as_pid_1),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
