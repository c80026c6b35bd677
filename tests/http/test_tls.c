// TLS, with a certificate made for each test.
#include "tests/support/slow.h"
#include "tests/support/support.h"

#include <errno.h>
#include <gnutls/x509.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define assert_done(call) assert_int_equal(call, GNUTLS_E_SUCCESS)

struct identity {
    const char *certificate, *key; // paths
};

static struct identity make_identity(void)
{
    gnutls_x509_privkey_t key;
    gnutls_x509_crt_t certificate;
    assert_done(gnutls_x509_privkey_init(&key));
    assert_done(gnutls_x509_privkey_generate(key, GNUTLS_PK_ECDSA,
                                             GNUTLS_CURVE_TO_BITS(GNUTLS_ECC_CURVE_SECP256R1), 0));
    assert_done(gnutls_x509_crt_init(&certificate));
    gnutls_x509_crt_set_version(certificate, 3);
    gnutls_x509_crt_set_serial(certificate, "\1", 1);
    static int made;
    gnutls_x509_crt_set_dn(certificate, text("CN=localhost %d", ++made), NULL);
    gnutls_x509_crt_set_subject_alt_name(certificate, GNUTLS_SAN_IPADDRESS, "\177\0\0\1", 4, 0);
    gnutls_x509_crt_set_activation_time(certificate, time(NULL) - 3600);
    gnutls_x509_crt_set_expiration_time(certificate, time(NULL) + 3600);
    gnutls_x509_crt_set_key(certificate, key);
    assert_done(gnutls_x509_crt_sign2(certificate, certificate, key, GNUTLS_DIG_SHA256, 0));

    char certificate_pem[4096] = "", key_pem[4096] = "";
    assert_done(gnutls_x509_crt_export(certificate, GNUTLS_X509_FMT_PEM, certificate_pem,
                                       &(size_t){sizeof certificate_pem}));
    assert_done(
        gnutls_x509_privkey_export(key, GNUTLS_X509_FMT_PEM, key_pem, &(size_t){sizeof key_pem}));
    gnutls_x509_crt_deinit(certificate);
    gnutls_x509_privkey_deinit(key);
    return (struct identity){scratch_file(certificate_pem), scratch_file(key_pem)};
}

static struct server *start_with(struct identity identity, const char *option)
{
    struct server *server =
        server_start("--tls-cert", identity.certificate, "--tls-key", identity.key, option);
    server->ca_file = identity.certificate;
    return server_ready(server);
}

struct client {
    gnutls_session_t session;
    gnutls_certificate_credentials_t credentials;
    int socket;
    bool is_connected;
};

static void release_client(void *argument)
{
    struct client *client = argument;
    gnutls_deinit(client->session);
    gnutls_certificate_free_credentials(client->credentials);
}

// Offers only that version, and the suite's protocol. The test closes the socket.
static struct client *prepare_client(const struct server *server, const char *version)
{
    struct client *client = scratch_alloc(sizeof *client);
    client->socket = raw_connect(server);
    assert_done(gnutls_certificate_allocate_credentials(&client->credentials));
    assert_done(gnutls_init(&client->session, GNUTLS_CLIENT));
    scratch_keep(client, release_client);
    assert_done(gnutls_priority_set_direct(client->session,
                                           text("NORMAL:-VERS-ALL:+VERS-TLS%s", version), NULL));
    gnutls_credentials_set(client->session, GNUTLS_CRD_CERTIFICATE, client->credentials);
    gnutls_transport_set_int(client->session, client->socket);
    http2_enrol(client->socket, false);
    gnutls_datum_t protocols[] = {{(unsigned char *)"http/1.1", 8}, {(unsigned char *)"h2", 2}};
    gnutls_alpn_set_protocols(client->session, protocols, 1 + server->speaks_http2, 0);
    return client;
}

static struct client *connect_with(const struct server *server, const char *version)
{
    struct client *client = prepare_client(server, version);
    client->is_connected = gnutls_handshake(client->session) == GNUTLS_E_SUCCESS;
    return client;
}

// Sends all of the request, and only then reads the start of the reply.
static const char *ask(struct client *client, const char *request)
{
    for (size_t left = strlen(request); left;) {
        ssize_t sent = gnutls_record_send(client->session, request, left);
        CHECK(sent > 0, "sending failed with %zu bytes left", left);
        request += sent;
        left -= (size_t)sent;
    }
    char *answer = scratch_alloc(KIB);
    ssize_t length = GNUTLS_E_AGAIN; // which is also what it says after a session ticket
    WAIT_UNTIL((length = gnutls_record_recv(client->session, answer, KIB)) != GNUTLS_E_AGAIN);
    assert_true(length > 0);
    return answer;
}

// In HTTP/2 the server speaks first, with a SETTINGS frame.
static void assert_served(const struct server *server, struct client *client)
{
    gnutls_datum_t protocol;
    assert_done(gnutls_alpn_get_selected_protocol(client->session, &protocol));
    assert_string_equal(text("%.*s", (int)protocol.size, protocol.data),
                        server->speaks_http2 ? "h2" : "http/1.1");
    if (server->speaks_http2)
        assert_int_equal(ask(client, "")[3], 4);
    else
        assert_contains(ask(client, raw_request("GET /healthz")), "HTTP/1.1 200");
}

static void versions_from_1_2_on_are_spoken(void **state UNUSED)
{
    static const char *const versions[] = {"1.0", "1.1", "1.2", "1.3"};
    struct server *server = start_with(make_identity(), NULL);
    for (size_t i = 0; i < COUNT_OF(versions); i++) {
        struct client *client = connect_with(server, versions[i]);
        CHECK(client->is_connected == (strcmp(versions[i], "1.2") >= 0), "TLS %s", versions[i]);
        if (client->is_connected)
            assert_served(server, client);
        close(client->socket);
    }
    server->speaks_http2 = false;
    assert_int_equal(raw_exchange(server, raw_request("GET /healthz"))->status, 0);
    http_disconnect();
    WAIT_UNTIL(stats_number(server, "connections") == 1);
}

static void values_of_any_size_come_back_whole(void **state UNUSED)
{
    struct server *server = start_with(make_identity(), NULL);
    for (size_t pieces = 1; pieces < MIB; pieces *= 7) {
        const char *value = text_repeat("0123456", pieces);
        assert_status(PUT(server, text("/keys/sized%zu", pieces), .body = value), 201);
        assert_body(GET(server, text("/keys/sized%zu", pieces)), value);
        assert_status(PUT(server, text("/keys/chunked%zu", pieces), .body = value,
                          .headers = {"Transfer-Encoding: chunked"}),
                      201);
        assert_body(GET(server, text("/keys/chunked%zu", pieces)), value);
    }
}

static void a_stream_delivers_and_ends_properly(void **state UNUSED)
{
    struct server *server = start_with(make_identity(), NULL);
    struct stream *stream = stream_open(server, "/events?values=true");
    assert_event(stream, "ready");
    const char *value = text_repeat("v", 40000);
    keys_fill(server, "k", 20, value, "1ms");
    for (int i = 0; i < 20; i++)
        assert_string_equal(json_string(assert_event(stream, "expired")->json, "value"), value);

    stream_close(stream_open(server, "/events"));
    WAIT_UNTIL(stats_number(server, "events.subscribers") == 1);
    server_stop(server);
    assert_null(stream_next(stream));
    assert_true(stream_ended(stream));
}

static void an_early_refusal_reaches_a_client_that_keeps_sending(void **state UNUSED)
{
    struct server *server = start_with(make_identity(), "--max-value=1k");
    assert_problem(PUT(server, "/keys/a", .body = text_repeat("x", 8 * MIB)), 413,
                   "value_too_large");
    server->speaks_http2 = false;
    struct client *client = connect_with(server, "1.3");
    const char *request =
        text("%s%s", slow_put_head("/keys/a", 8 * MIB), text_repeat("x", 8 * MIB));
    assert_contains(ask(client, request), "HTTP/1.1 413");
    close(client->socket);
}

static ssize_t hear(gnutls_transport_ptr_t socket, void *bytes, size_t room)
{
    return recv((int)(intptr_t)socket, bytes, room, 0);
}

static ssize_t hear_nothing(gnutls_transport_ptr_t socket UNUSED, void *bytes UNUSED,
                            size_t room UNUSED)
{
    errno = EAGAIN;
    return -1;
}

// Returns once the server has answered the hello.
static struct client *pause_after_hello(const struct server *server, const char *version)
{
    struct client *client = prepare_client(server, version);
    gnutls_handshake_set_timeout(client->session, 0);
    gnutls_transport_set_pull_function(client->session, hear_nothing);
    assert_int_equal(gnutls_handshake(client->session), GNUTLS_E_AGAIN);
    assert_true(raw_readable(client->socket, PATIENCE_MS));
    return client;
}

static void an_unfinished_handshake_times_out(void **state UNUSED)
{
    struct server *server = start_with(make_identity(), "--timeout=500ms");
    int sockets[] = {pause_after_hello(server, "1.3")->socket, raw_connect(server)};
    http2_enrol(sockets[1], false);
    raw_send(sockets[1], "\x16\x03\x01");
    WAIT_UNTIL(slow_count_dropped(sockets, 2) == 2);
    slow_close_all(sockets, 2);
}

static void a_handshake_that_waits_uses_no_processor_time(void **state UNUSED)
{
    struct server *server = start_with(make_identity(), NULL);
    struct client *clients[] = {pause_after_hello(server, "1.2"), pause_after_hello(server, "1.3")};
    int half_hello = raw_connect(server);
    http2_enrol(half_hello, false);
    assert_true(raw_write(half_hello, "\x16\x03\x01\x02\x00\x01", 6));
    double cpu_ms = server_cpu_ms(server);
    assert_false(raw_readable(half_hello, 600));
    assert_in_range(server_cpu_ms(server) - cpu_ms, 0, 100);
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        gnutls_transport_set_pull_function(clients[i]->session, hear);
        assert_done(gnutls_handshake(clients[i]->session));
        assert_served(server, clients[i]);
        close(clients[i]->socket);
    }
    close(half_hello);
}

static ssize_t drip(gnutls_transport_ptr_t socket, const void *bytes, size_t size)
{
    sleep_ms(2);
    return send((int)(intptr_t)socket, bytes, MIN(size, 3 + size / 2), 0);
}

static void a_hello_may_arrive_in_pieces(void **state UNUSED)
{
    struct server *server = start_with(make_identity(), NULL);
    struct client *client = prepare_client(server, "1.3");
    gnutls_transport_set_push_function(client->session, drip);
    assert_done(gnutls_handshake(client->session));
    assert_served(server, client);
    close(client->socket);
}

static void a_session_can_be_resumed_on_any_worker(void **state UNUSED)
{
    static const char *const versions[] = {"1.2", "1.3"};
    struct server *server = start_with(make_identity(), "--threads=3");
    for (size_t i = 0; i < COUNT_OF(versions); i++) {
        struct client *first = connect_with(server, versions[i]);
        assert_served(server, first);
        gnutls_datum_t ticket;
        assert_done(gnutls_session_get_data2(first->session, &ticket));
        int sockets[4] = {first->socket};
        for (size_t j = 1; j < COUNT_OF(sockets); j++) {
            struct client *later = prepare_client(server, versions[i]);
            assert_done(gnutls_session_set_data(later->session, ticket.data, ticket.size));
            assert_done(gnutls_handshake(later->session));
            assert_true(gnutls_session_is_resumed(later->session));
            assert_served(server, later);
            sockets[j] = later->socket;
        }
        gnutls_free(ticket.data);
        slow_close_all(sockets, COUNT_OF(sockets));
    }
}

static bool presents(const struct server *server, struct identity identity)
{
    struct client *client = connect_with(server, "1.3");
    assert_true(client->is_connected);
    close(client->socket);
    char pem[4096] = "";
    assert_done(gnutls_pem_base64_encode("CERTIFICATE",
                                         gnutls_certificate_get_peers(client->session, NULL), pem,
                                         &(size_t){sizeof pem}));
    return strcmp(pem, text_of_file(identity.certificate, NULL)) == 0;
}

static void overwrite(const char *path, const char *contents)
{
    FILE *file = fopen(path, "we");
    CHECK(file && fputs(contents, file) >= 0 && fclose(file) == 0, "cannot write %s", path);
}

static void install(struct identity place, struct identity identity)
{
    overwrite(place.certificate, text_of_file(identity.certificate, NULL));
    overwrite(place.key, text_of_file(identity.key, NULL));
}

static size_t count_in_log(const struct server *server, const char *words)
{
    size_t count = 0;
    for (const char *at = server_log(server); (at = strstr(at, words)); at++)
        count++;
    return count;
}

struct load {
    const struct server *server;
    _Atomic bool is_over;
    _Atomic int served, failed;
    pthread_t threads[3];
};

// It keeps a connection for a few requests, so that some span a change and some begin during one.
static void *keep_asking(void *argument)
{
    struct load *load = argument;
    for (int i = 1; !load->is_over; i++, scratch_clear()) {
        ++*(PUT(load->server, "/keys/a", .body = "1")->status / 100 == 2 ? &load->served
                                                                         : &load->failed);
        if (i % 20 == 0)
            http_disconnect();
    }
    http_disconnect();
    return NULL;
}

static void a_certificate_is_replaced_100_times_under_load(void **state UNUSED)
{
    struct identity place = make_identity(), identities[] = {make_identity(), make_identity()};
    install(place, identities[0]);
    struct server *server = start_with(place, NULL);
    server->ca_file = scratch_file(text("%s%s", text_of_file(identities[0].certificate, NULL),
                                        text_of_file(identities[1].certificate, NULL)));
    struct stream *stream = stream_open(server, "/events?cause=deleted");
    static struct load load;
    load = (struct load){.server = server};
    for (size_t i = 0; i < COUNT_OF(load.threads); i++)
        assert_int_equal(pthread_create(&load.threads[i], NULL, keep_asking, &load), 0);
    for (size_t i = 1; i <= 100; i++) {
        int served = load.served;
        install(place, identities[i % 2]);
        kill(server->process.pid, SIGHUP);
        WAIT_UNTIL(presents(server, identities[i % 2]) && load.served > served);
    }
    load.is_over = true;
    for (size_t i = 0; i < COUNT_OF(load.threads); i++)
        pthread_join(load.threads[i], NULL);
    assert_int_equal(load.failed, 0);
    assert_status(DELETE(server, "/keys/a"), 204);
    assert_event(stream, "ready");
    assert_event(stream, "deleted");
}

// As Kubernetes does it: both paths lead through one link, which is replaced.
static void point_at(const char *directory, struct identity identity)
{
    const char *version = scratch_directory(), *next = text("%s/next", directory);
    install((struct identity){text("%s/certificate", version), text("%s/key", version)}, identity);
    assert_return_code(symlink(version, next), 0);
    assert_return_code(rename(next, text("%s/data", directory)), 0);
}

static void a_change_is_noticed_with_no_signal(void **state UNUSED)
{
    const char *directory = scratch_directory();
    struct identity first = make_identity(), second = make_identity();
    point_at(directory, first);
    struct server *server = start_with(
        (struct identity){text("%s/data/certificate", directory), text("%s/data/key", directory)},
        NULL);
    assert_true(presents(server, first));
    point_at(directory, second);
    WAIT_UNTIL(count_in_log(server, "info reloaded the TLS certificate and key") == 1);
    assert_true(presents(server, second));
}

static void files_that_are_broken_or_half_written_change_nothing(void **state UNUSED)
{
    struct identity place = make_identity(), old = make_identity(), new = make_identity();
    install(place, old);
    struct server *server = start_with(place, NULL);
    const char *certificate = text_of_file(new.certificate, NULL);
    const char *key = text_of_file(new.key, NULL);
    const char *const pairs[][2] = {
        {certificate, text_of_file(old.key, NULL)},
        {certificate, ""},
        {certificate, text("%.100s", key)},
        {text("%.200s", certificate), key},
        {text("%s%.200s", certificate, certificate), key},
        {text("%s%.8s", certificate, certificate), key},
        {certificate, NULL},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        overwrite(place.certificate, pairs[i][0]);
        if (pairs[i][1])
            overwrite(place.key, pairs[i][1]);
        else
            unlink(place.key);
        size_t warnings = count_in_log(server, "warn cannot reload the TLS");
        kill(server->process.pid, SIGHUP);
        WAIT_UNTIL(count_in_log(server, "warn cannot reload the TLS") > warnings);
        assert_true(presents(server, old));
    }
    install(place, new);
    kill(server->process.pid, SIGHUP);
    WAIT_UNTIL(presents(server, new));
}

static void the_health_check_speaks_tls_when_told_to(void **state UNUSED)
{
    struct identity identity = make_identity();
    const char *address = text("127.0.0.1:%d", start_with(identity, NULL)->port);
    struct outcome outcome = server_run("--health-check", "--listen", address, "--tls-cert",
                                        identity.certificate, "--tls-key", identity.key);
    CHECK(outcome.status == 0, "%s", outcome.output);
    assert_int_equal(server_run("--health-check", "--listen", address).status, 1);
}

static void a_certificate_needs_its_own_key(void **state UNUSED)
{
    struct identity one = make_identity(), other = make_identity();
    const struct outcome outcomes[] = {
        server_run("--tls-cert", one.certificate),
        server_run("--tls-key", one.key),
        server_run("--tls-cert", one.certificate, "--tls-key", other.key),
        server_run("--tls-cert", one.key, "--tls-key", one.certificate),
    };
    for (size_t i = 0; i < COUNT_OF(outcomes); i++) {
        assert_int_equal(outcomes[i].status, 2);
        assert_contains(outcomes[i].output, "--tls-key");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(versions_from_1_2_on_are_spoken),
        TEST(values_of_any_size_come_back_whole),
        TEST(a_stream_delivers_and_ends_properly),
        TEST(an_early_refusal_reaches_a_client_that_keeps_sending),
        TEST(an_unfinished_handshake_times_out),
        TEST(a_handshake_that_waits_uses_no_processor_time),
        TEST(a_hello_may_arrive_in_pieces),
        TEST(a_session_can_be_resumed_on_any_worker),
        TEST(a_certificate_is_replaced_100_times_under_load),
        TEST(a_change_is_noticed_with_no_signal),
        TEST(files_that_are_broken_or_half_written_change_nothing),
        TEST(the_health_check_speaks_tls_when_told_to),
        TEST(a_certificate_needs_its_own_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
