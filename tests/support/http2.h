// Lets one set of tests speak both protocols. A test writes its requests as HTTP/1.1, and a socket
// that has been enrolled here sends each as a stream of HTTP/2. The replies are read back in order.
// It moves only during a call, and opens a stream's window only while its body is being read, so a
// socket that is left alone is a stalled client.
#pragma once

#include <stdint.h>

#include "tests/support/http.h"

// Call for each new socket, since a test closes them without telling anyone.
void http2_enrol(int socket, bool speaks_http2);
bool http2_is_spoken(int socket);
void http2_forget_all(void);

// Returns how many bytes it took. Without `waits`, that is only what can be sent at once.
size_t http2_write(int socket, const char *bytes, size_t size, bool waits);
// These are about the oldest request whose reply has not been read in full.
// Its head, as HTTP/1.1 would put it; a GOAWAY shows as "Connection: close". "" if none comes.
const char *http2_read_head(int socket);
// Returns how much came, which is `size` unless the body ended.
size_t http2_read_body(int socket, char *out, size_t size);
// Whether it has a head or some body to read, or is over.
bool http2_is_readable(int socket, int milliseconds);
// Whether it has been reset, or the connection closed.
bool http2_is_cut_off(int socket, int milliseconds);

// For tests of HTTP/2 itself. Requests are numbered from 0.
// Makes that request the one that the calls above are about.
void http2_turn_to(int socket, size_t request);
void http2_cancel(int socket, size_t request);
// The code that it was reset with, or -1.
long http2_reset_code(int socket, size_t request);
// The code of the server's last GOAWAY, or -1.
long http2_goaway_code(int socket);
