// TLS, with a certificate made for each test.
#include "tests/support/slow.h"
#include "tests/support/support.h"

#include <gnutls/x509.h>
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
    gnutls_x509_crt_set_dn(certificate, "CN=localhost", NULL);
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

// Offers only that version. The test closes the socket.
static struct client *connect_with(const struct server *server, const char *version)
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
    assert_true(gnutls_record_recv(client->session, answer, KIB) > 0);
    return answer;
}

static void versions_from_1_2_on_are_spoken(void **state UNUSED)
{
    static const char *const versions[] = {"1.0", "1.1", "1.2", "1.3"};
    struct server *server = start_with(make_identity(), NULL);
    for (size_t i = 0; i < COUNT_OF(versions); i++) {
        struct client *client = connect_with(server, versions[i]);
        CHECK(client->is_connected == (strcmp(versions[i], "1.2") >= 0), "TLS %s", versions[i]);
        if (client->is_connected)
            assert_contains(ask(client, raw_request("GET /healthz")), "HTTP/1.1 200");
        close(client->socket);
    }
    assert_int_equal(raw_exchange(server, raw_request("GET /healthz"))->status, 0);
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
    struct client *client = connect_with(start_with(make_identity(), "--max-value=1k"), "1.3");
    const char *request =
        text("%s%s", slow_put_head("/keys/a", 8 * MIB), text_repeat("x", 8 * MIB));
    assert_contains(ask(client, request), "HTTP/1.1 413");
    close(client->socket);
}

static void an_unfinished_handshake_times_out(void **state UNUSED)
{
    int socket = raw_open(start_with(make_identity(), "--timeout=500ms"), "\x16\x03\x01");
    WAIT_UNTIL(slow_is_dropped(socket));
    close(socket);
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
        TEST(the_health_check_speaks_tls_when_told_to),
        TEST(a_certificate_needs_its_own_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
