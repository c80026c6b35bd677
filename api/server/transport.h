// The seam between the server and a protocol. A transport turns bytes into calls of flow.h, and
// replies into bytes. Deadlines, the budget, parking and the checks on a head are not its concern.
//
// Each worker has its own instance, and makes all these calls on its own thread. They may come in
// the middle of a step, so only `serve` and the transport's own watches may close an exchange.
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct connection;
struct exchange;
struct exchanges;

// After the stop has begun, a connection with no request has this long to send one.
#define TRANSPORT_STOP_GRACE_MS 250

struct transport {
    size_t carrier_bytes; // of its own in each exchange

    // Returns the worker's instance, or NULL with errno set.
    void *(*open)(struct exchanges *exchanges);
    // Its connections have all closed.
    void (*close)(void *instance);
    // Does the reading and writing that is due. It is called before and after each round of steps.
    void (*serve)(void *instance);
    // Whether `serve` has work that no event will announce.
    bool (*is_busy)(const void *instance);
    // The server has begun to stop, and no more connections will be accepted. It may be NULL.
    void (*stop)(void *instance);

    // Takes over the socket and its watch, until it calls connection_free or connection_linger.
    void (*adopt)(void *instance, struct connection *connection);
    // Deserts the connection's exchanges now, and frees it soon.
    void (*drop)(struct connection *connection);

    // Sends `exchange->reply`, whose headers last only as long as this call.
    void (*reply)(struct exchange *exchange);
    // It was parked, and now has a reply, takes its body, or has more of its stream.
    void (*go_on)(struct exchange *exchange);
    // Deserts it, and lets the client know that it was cut off.
    void (*cancel)(struct exchange *exchange);
    // Brings `exchange->pace` up to date with what the client has read. It may be NULL.
    void (*measure)(struct exchange *exchange);
};
