// A worker's libmicrohttpd daemons, driven from the worker's loop. The library's own threads are
// not used: they stall when exactly 128 connections are ready, and cannot wait for our timers.
//
// A worker has a daemon for each few hundred connections, because resuming one connection makes a
// daemon walk all its suspended ones.
#pragma once

#include <microhttpd.h>

#include "api/server/exchange.h"

// A connection whose request is parked may stay unsuspended for this long: see client.c.
#define DOZE_MAX_MS 4

struct daemon;

struct daemon_callbacks {
    // It has read a request's first line. What this returns is the context of the next two.
    void *(*line)(void *daemon, const char *target, struct MHD_Connection *handle);
    MHD_AccessHandlerCallback request;
    MHD_RequestCompletedCallback completed;
    MHD_NotifyConnectionCallback connection;
    void (*ran)(struct daemon *daemon);
};

struct daemons {
    struct exchanges *exchanges;
    const struct daemon_callbacks *callbacks;
    struct link all, due;
    struct buffer fields; // room for the headers of one reply
    // Requests that have arrived in full: in the last run that had any, and in this one.
    unsigned burst_before, burst;
};

struct daemon {
    struct daemons *home;
    struct MHD_Daemon *handle;
    struct watch watch;
    struct link in_all, in_due;
    size_t clients;
    uint64_t runs;
    struct link unannounced; // clients that it has been given, and has not yet told us of
    struct link hung_up;     // clients that have closed their side since its last run
    size_t dozing;           // clients that it calls in every run although they are parked
    struct timer doze_ends;
    bool has_progressed; // something has moved on a connection in this run
    bool has_late_reply; // one was queued in this run that only the next will send
};

// Starts the first. False, with errno set, if it cannot. Either way they must be closed.
bool daemons_open(struct daemons *daemons, struct exchanges *exchanges,
                  const struct daemon_callbacks *callbacks);
void daemons_close(struct daemons *daemons);
// The one to take another connection.
struct daemon *daemons_choose(struct daemons *daemons);
// Runs those that are due.
void daemons_run(struct daemons *daemons);
// It has work that no event will announce.
void daemon_wake(struct daemon *daemon);
