// --listen unix:PATH
#include "tests/support/slow.h"
#include "tests/support/support.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static const char *new_address(void)
{
    return text("unix:%s/socket", scratch_directory());
}

static void it_serves_values_and_streams_under_any_host_name(void **state UNUSED)
{
    const char *address = new_address(), *value = text_repeat("0123456", 400000);
    struct server *server = server_start("--listen", address);
    struct stream *stream = stream_open(server, "/events?cause=deleted");
    assert_event(stream, "ready");
    keys_store(server, "/keys/a", value);
    assert_body(DELETE(server, "/keys/a?return=value", .headers = {"Host: cache.example"}), value);
    assert_json(assert_event(stream, "deleted")->json, "key", "\"a\"");
    stream_close(stream);
    WAIT_UNTIL(stats_number(server, "connections") == 1);
    assert_int_equal(server_run("--health-check", "--listen", address).status, 0);
}

static void a_token_holds_there_too(void **state UNUSED)
{
    assert_status(GET(server_start("LAPSE_TOKEN=t", "--listen", new_address()), "/stats"), 401);
}

static void the_file_is_taken_over_only_from_a_dead_server(void **state UNUSED)
{
    const char *address = new_address();
    struct server *first = server_start("--listen", address);
    assert_int_equal(server_run("--listen", address).status, 1);
    assert_status(raw_exchange(first, raw_request("GET /healthz")), 200);
    server_kill(first);
    assert_int_equal(access(first->unix_path, F_OK), 0);
    server_stop(server_start("--listen", address));
    assert_int_equal(access(first->unix_path, F_OK), -1);
}

static void another_kind_of_file_is_left_alone(void **state UNUSED)
{
    const char *path = scratch_file("precious");
    assert_int_equal(server_run("--listen", text("unix:%s", path)).status, 1);
    assert_string_equal(text_of_file(path, NULL), "precious");
}

// libmicrohttpd 0.9 would read past its own buffer for the address.
static void a_client_may_have_a_long_address(void **state UNUSED)
{
    struct server *server = server_start("--listen", new_address());
    struct sockaddr_un own = {.sun_family = AF_UNIX}, peer = own;
    strncpy(peer.sun_path, text("%s", server->unix_path), sizeof peer.sun_path - 1);
    strncpy(own.sun_path, text("%s%s", peer.sun_path, text_repeat("c", 100)),
            sizeof own.sun_path - 1);
    int client = socket(AF_UNIX, SOCK_STREAM, 0);
    assert_return_code(bind(client, (struct sockaddr *)&own, sizeof own), 0);
    assert_return_code(connect(client, (struct sockaddr *)&peer, sizeof peer), 0);
    raw_send(client, raw_request("GET /healthz"));
    assert_status(raw_reply(client), 200);
    close(client);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(it_serves_values_and_streams_under_any_host_name),
        TEST(a_token_holds_there_too),
        TEST(the_file_is_taken_over_only_from_a_dead_server),
        TEST(another_kind_of_file_is_left_alone),
        TEST(a_client_may_have_a_long_address),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
