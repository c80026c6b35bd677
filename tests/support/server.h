// The program under test. Arguments are WORDS: server_start("LAPSE_TOKEN=t", "--threads", "1").
#pragma once

#include "tests/support/process.h"

// Valid until the test ends.
struct server {
    struct process process;
    // Of the first address that it logged: "http://127.0.0.1:41234", or "http://localhost" and
    // the path of a Unix socket.
    char url[128];
    char unix_path[128];
    int port;
    // A test may set these three; they hold for every later request and socket.
    bool speaks_http2; // at first, whether the test program's name ends in ".http2"
    const char *token;
    const char *ca_file;
    struct server *older;
};

// Listens on 127.0.0.1:0 unless the words name an address, and returns once /readyz says ready.
#define server_start(...) server_ready(server_launch(WORDS(__VA_ARGS__), NULL))
// Returns once it listens. `prepare`, if given, runs in the child, say to lower a limit.
struct server *server_launch(const char *const *words, void (*prepare)(void));
// With TLS it does not wait, as it has no certificate to trust yet.
struct server *server_ready(struct server *server);

// Runs the program to its end with only these words: --help, a bad option.
#define server_run(...) process_run(server_command(WORDS(__VA_ARGS__), false))
const char *const *server_command(const char *const *words, bool any_port);

// All that it has logged so far.
const char *server_log(const struct server *server);
// A figure from /proc/PID/status, such as "VmHWM" (in KiB) or "Threads".
long server_status(const struct server *server, const char *field);

// The processor time that it has used.
double server_cpu_ms(const struct server *server);

// Freezes it, so that all that is sent meanwhile arrives at once.
void server_pause(const struct server *server);
void server_resume(const struct server *server);

// Sends SIGTERM, and fails the test unless it exits 0 with no sanitizer report.
void server_stop(struct server *server);
// kill -9.
void server_kill(struct server *server);
// Stops those still running and frees them all. False if one did not end cleanly.
bool server_stop_all(void);
