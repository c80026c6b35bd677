#include "api/server/tls.h"

#include <gnutls/gnutls.h>

bool tls_check(struct config *config)
{
    if (!config->tls_cert.length)
        return true;
    gnutls_datum_t cert = {(unsigned char *)config->tls_cert.data,
                           (unsigned)config->tls_cert.length};
    gnutls_datum_t key = {(unsigned char *)config->tls_key.data, (unsigned)config->tls_key.length};
    gnutls_certificate_credentials_t credentials;
    int status = gnutls_certificate_allocate_credentials(&credentials);
    if (status >= 0) {
        status = gnutls_certificate_set_x509_key_mem(credentials, &cert, &key, GNUTLS_X509_FMT_PEM);
        gnutls_certificate_free_credentials(credentials);
    }
    return status >= 0 ||
           config_refuse(config,
                         "--tls-cert and --tls-key: not a PEM certificate with its own "
                         "unencrypted key: %s",
                         gnutls_strerror(status));
}
