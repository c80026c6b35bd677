// Clients that take their time. Each is a socket as in raw.h.
#pragma once

#include "service/base/macros.h"
#include "tests/support/raw.h"

#define SLOW_CHUNKED SIZE_MAX

// The head of a PUT with a body of `size` bytes, or a chunked one.
const char *slow_put_head(const char *path, size_t size);
// Sends that head, and none of the body.
int slow_upload(const struct server *server, const char *path, size_t size);
// Sends up to `size` bytes, all 'x', as far as they go without waiting. Returns how many did.
size_t slow_feed(int socket, size_t size);
// Reads the head of a 200, and none of the body. A value of 1 MiB is too large to hide in buffers.
int slow_download(const struct server *server, const char *path);
// Whether the server has cut it off by now. Reads nothing.
bool slow_is_dropped(int socket);
int slow_count_dropped(const int *sockets, size_t count);
void slow_close_all(const int *sockets, size_t count);
