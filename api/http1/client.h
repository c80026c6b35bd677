// A connection while a daemon has it: handing it over, holding it still, and getting it back.
#pragma once

#include "api/http1/daemon.h"

struct client {
    struct connection *connection;
    struct daemon *daemon;
    struct MHD_Connection *handle; // NULL until the daemon has announced it
    struct link link;              // in `unannounced` or `hung_up`
    enum {
        CLIENT_AWAKE,
        CLIENT_DOZING,
        CLIENT_SUSPENDED,
    } rest;
    uint64_t dozes_until;
    gnutls_session_t tls; // the daemon's, or NULL
    int copy;             // of the socket, to outlive the daemon's descriptor; or -1
    bool has_spoken;      // it has sent a request's first line, so any handshake is over
    bool must_linger;

    // The request in progress.
    struct exchange *exchange;
    enum {
        STAGE_LINE, // its first line has come
        STAGE_HEAD,
        STAGE_BODY,
        STAGE_WHOLE,
        STAGE_QUEUED,  // the daemon has its reply
        STAGE_LEAVING, // for bulk.c
    } stage;
    size_t target_length;
    bool is_http_1_0;
    uint64_t queued_in_run;
    struct MHD_Response *response;
};

static inline struct client *client_of(const struct exchange *exchange)
{
    return exchange->connection->carrier;
}

void client_adopt(struct daemons *daemons, struct connection *connection);
void client_drop(struct connection *connection);
// Sets `copy`. False without a descriptor.
bool client_keep_socket(struct client *client);
// These two are the daemon's callbacks.
void client_announce(void *daemon, struct MHD_Connection *handle, void **socket_context,
                     enum MHD_ConnectionNotificationCode code);
void clients_follow_run(struct daemon *daemon);

// For a callback of the daemon's that finds the request parked. Only the last call may doze.
void client_suspend(struct client *client);
void client_doze(struct client *client);
// Has the daemon call it again.
void client_wake(struct client *client);
