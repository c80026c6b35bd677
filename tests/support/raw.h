// Plain sockets, for what curl will not send, and for many requests in flight from one thread.
// If the server `speaks_http2`, http2.h translates, so read and write them only through these.
#pragma once

#include "tests/support/http.h"

// The test closes it. Reads and writes give up after PATIENCE_MS.
int raw_connect(const struct server *server);
// The same, but -1 if the server refuses.
int raw_try_connect(const struct server *server);
// False if the server has closed the connection.
bool raw_write(int socket, const void *bytes, size_t size);
bool raw_send(int socket, const char *string);
// Connects and sends `string`.
int raw_open(const struct server *server, const char *string);
// The text of a request with no body, from a line such as "GET /keys/a".
const char *raw_request(const char *line);

// Reads one reply, whose body is as long as its Content-Length. Status 0 if none came whole.
const struct reply *raw_reply(int socket);
// Reads only the status line and headers, as after HEAD.
const struct reply *raw_head(int socket);
// Reads the next `size` bytes of a body. False if they do not all come.
bool raw_read(int socket, char *out, size_t size);
// Sends `string` on a new connection, reads one reply, and closes.
const struct reply *raw_exchange(const struct server *server, const char *string);
// Whether there is something to read, or the server has closed, within the time given.
bool raw_readable(int socket, int milliseconds);
// Waits for the server to close. False if it sends something instead, or never closes.
bool raw_closed(int socket);
