#include "api/server/tls.h"

#include <pthread.h>
#include <stdlib.h>

#define VERSIONS "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

// Tickets go with the certificate, so no session outlives the one that vouched for it.
struct tls_identity {
    _Atomic size_t references;
    gnutls_certificate_credentials_t credentials;
    gnutls_datum_t ticket_key;
};

struct tls {
    gnutls_priority_t priorities;
    pthread_mutex_t lock;
    struct tls_identity *current;
};

static void free_identity(struct tls_identity *identity)
{
    if (identity->credentials)
        gnutls_certificate_free_credentials(identity->credentials);
    if (identity->ticket_key.data)
        gnutls_memset(identity->ticket_key.data, 0, identity->ticket_key.size);
    gnutls_free(identity->ticket_key.data);
    free(identity);
}

void tls_release(struct tls_identity *identity)
{
    if (identity && --identity->references == 0)
        free_identity(identity);
}

// A certificate that has been begun and not ended. GnuTLS passes over one that is cut off in its
// first line, and leaks memory on any other.
static bool is_cut_short(struct text pem)
{
    bool is_open = false;
    while (pem.data) {
        struct text line = text_trim(text_split(&pem, '\n'));
        if (text_starts_with(line, TEXT("-----END ")))
            is_open = line.data[line.length - 1] != '-';
        else if (text_starts_with(line, TEXT("-----BEGIN ")) ||
                 (line.length && !pem.data && text_starts_with(TEXT("-----BEGIN "), line)))
            is_open = true;
    }
    return is_open;
}

static gnutls_datum_t datum_of(struct text text)
{
    return (gnutls_datum_t){(unsigned char *)text.data, (unsigned)text.length};
}

static int load(struct tls_identity *identity, struct text certificate, struct text key)
{
    gnutls_datum_t chain = datum_of(certificate), secret = datum_of(key);
    gnutls_certificate_credentials_t credentials;
    int status = gnutls_certificate_allocate_credentials(&credentials);
    if (status < 0)
        return status;
    identity->credentials = credentials;
    status = gnutls_certificate_set_x509_key_mem(credentials, &chain, &secret, GNUTLS_X509_FMT_PEM);
    return status < 0 ? status : gnutls_session_ticket_key_generate(&identity->ticket_key);
}

// `contents` are the certificate and the key. Returns NULL, or why they were refused.
static const char *replace_identity(void *context, const struct text *contents)
{
    struct tls *tls = context;
    if (is_cut_short(contents[0]))
        return "the last certificate is cut short";
    struct tls_identity *identity = calloc(1, sizeof *identity);
    if (!identity)
        return "there is no memory for them";
    identity->references = 1;
    int status = load(identity, contents[0], contents[1]);
    if (status < 0) {
        free_identity(identity);
        return gnutls_strerror(status);
    }
    pthread_mutex_lock(&tls->lock);
    struct tls_identity *old = tls->current;
    tls->current = identity;
    pthread_mutex_unlock(&tls->lock);
    tls_release(old);
    return NULL;
}

struct tls *tls_create(struct config *config)
{
    struct tls *tls = calloc(1, sizeof *tls);
    if (!tls || gnutls_priority_init(&tls->priorities, VERSIONS, NULL) < 0) {
        free(tls);
        config_refuse(config, "--tls-cert: TLS 1.2 and 1.3 cannot be set up");
        return NULL;
    }
    pthread_mutex_init(&tls->lock, NULL);
    struct text contents[] = {buffer_text(&config->tls_cert.content),
                              buffer_text(&config->tls_key.content)};
    const char *error = replace_identity(tls, contents);
    if (!error)
        return tls;
    config_refuse(
        config, "--tls-cert and --tls-key: not a PEM certificate with its own unencrypted key: %s",
        error);
    tls_destroy(tls);
    return NULL;
}

void tls_destroy(struct tls *tls)
{
    if (!tls)
        return;
    tls_release(tls->current);
    gnutls_priority_deinit(tls->priorities);
    free(tls);
}

struct reload_group tls_reload_group(struct tls *tls, const struct config *config)
{
    return (struct reload_group){"the TLS certificate and key",
                                 {&config->tls_cert, &config->tls_key},
                                 replace_identity,
                                 tls};
}

struct tls_identity *tls_prepare(struct tls *tls, gnutls_session_t session)
{
    pthread_mutex_lock(&tls->lock);
    struct tls_identity *identity = tls->current;
    identity->references++;
    pthread_mutex_unlock(&tls->lock);
    gnutls_handshake_set_timeout(session, GNUTLS_INDEFINITE_TIMEOUT); // --timeout sees to it
    if (gnutls_priority_set(session, tls->priorities) >= 0 &&
        gnutls_session_ticket_enable_server(session, &identity->ticket_key) >= 0 &&
        gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, identity->credentials) >= 0)
        return identity;
    tls_release(identity);
    return NULL;
}
