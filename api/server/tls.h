// The server's side of TLS, for any transport: its certificate, which can be replaced while it
// runs, the versions that it speaks, and the tickets with which a client resumes a session.
#pragma once

#include <gnutls/gnutls.h>

#include "service/config/config.h"
#include "service/config/reload.h"

struct tls;
// A certificate with its key. A session keeps the one that it began with.
struct tls_identity;

// `config` names a certificate and a key. If they are not usable together, it says why in
// `config->error` and returns NULL.
struct tls *tls_create(struct config *config);
// NULL is fine.
void tls_destroy(struct tls *tls);
// `tls` may be NULL if `config` names no files.
struct reload_group tls_reload_group(struct tls *tls, const struct config *config);

// These are for any thread.
// Sets up a new server session. Returns a reference to release after the session's end, or NULL
// without memory.
struct tls_identity *tls_prepare(struct tls *tls, gnutls_session_t session);
// NULL is fine.
void tls_release(struct tls_identity *identity);
