#include "tests/support/support.h"

#include <errno.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static struct server *newest;

const char *const *server_command(const char *const *words, bool any_port)
{
    const char *binary = getenv("LAPSE_BINARY");
    int settings = process_settings(words);
    size_t count = 0;
    for (; words[count]; count++)
        if (strstr(words[count], "--listen") || strstr(words[count], "LAPSE_LISTEN="))
            any_port = false;

    const char **command = scratch_alloc((count + 4) * sizeof *command);
    const char **end = mempcpy(command, words, (size_t)settings * sizeof *command);
    *end++ = binary ? binary : "build/lapse";
    if (any_port) {
        *end++ = "--listen";
        *end++ = "127.0.0.1:0";
    }
    memcpy(end, words + settings, (count - (size_t)settings) * sizeof *command);
    return command;
}

static bool read_address(struct server *server)
{
    bool ended = process_ended(&server->process);
    const char *log = server_log(server);
    const char *line = strstr(log, "listening on ");
    if (!line || !strchr(line, '\n')) {
        CHECK(!ended, "exited with %d before it listened:\n%s", server->process.status, log);
        return false;
    }
    if (sscanf(line, "listening on unix:%127[^\"\n]", server->unix_path) == 1) {
        strcpy(server->url, "http://localhost");
        return true;
    }
    sscanf(line, "listening on %127[^\" \n]", server->url);
    server->port = (int)strtol(strrchr(server->url, ':') + 1, NULL, 10);
    // A wildcard address is reached over loopback.
    if (strstr(server->url, "//0.0.0.0:") || strstr(server->url, "//[::]:"))
        sprintf(strstr(server->url, "//"), "//127.0.0.1:%d", server->port);
    return true;
}

struct server *server_launch(const char *const *words, void (*prepare)(void))
{
    struct process process = process_start(server_command(words, true), prepare);
    struct server *server = malloc(sizeof *server);
    CHECK(server, "out of memory");
    *server = (struct server){.process = process,
                              .speaks_http2 = strstr(program_invocation_short_name, ".http2"),
                              .older = newest};
    newest = server;
    WAIT_UNTIL(read_address(server));
    return server;
}

static bool is_ready(struct server *server)
{
    CHECK(!process_ended(&server->process), "exited with %d before it was ready:\n%s",
          server->process.status, server_log(server));
    return GET(server, "/readyz")->status == 200;
}

struct server *server_ready(struct server *server)
{
    if (server->ca_file || strncmp(server->url, "https", 5) != 0)
        WAIT_UNTIL(is_ready(server));
    return server;
}

// The thread that writes the log is awake from the moment that it is given a line.
static bool is_logging(const struct server *server)
{
    glob_t threads;
    bool is_awake = false;
    glob(text("/proc/%d/task/*/stat", server->process.pid), GLOB_NOSORT, NULL, &threads);
    for (size_t i = 0; i < threads.gl_pathc; i++)
        is_awake |= strstr(text_of_file(threads.gl_pathv[i], NULL) ?: "", "(log) R") != NULL;
    globfree(&threads);
    return is_awake;
}

const char *server_log(const struct server *server)
{
    for (int i = 0; i < 1000 && !server->process.ended && is_logging(server); i++)
        sleep_ms(1);
    return process_output(&server->process);
}

long server_status(const struct server *server, const char *field)
{
    const char *status = text_of_file(text("/proc/%d/status", server->process.pid), NULL);
    const char *line = status ? strstr(status, text("\n%s:", field)) : NULL;
    CHECK(line, "the server's status has no %s", field);
    return strtol(strchr(line, ':') + 1, NULL, 10);
}

double server_cpu_ms(const struct server *server)
{
    clockid_t clock;
    assert_int_equal(clock_getcpuclockid(server->process.pid, &clock), 0);
    return clock_ms(clock);
}

void server_pause(const struct server *server)
{
    siginfo_t stopped;
    kill(server->process.pid, SIGSTOP);
    assert_return_code(waitid(P_PID, (id_t)server->process.pid, &stopped, WSTOPPED), 0);
}

void server_resume(const struct server *server)
{
    kill(server->process.pid, SIGCONT);
}

static bool ends_cleanly(struct server *server, int signal_number, int expected_status)
{
    if (!process_ended(&server->process))
        kill(server->process.pid, signal_number);
    int status = process_wait(&server->process);
    const char *log = server_log(server);
    if (status == expected_status && !strstr(log, "Sanitizer") && !strstr(log, "runtime error:"))
        return true;
    fprintf(stderr, "The server exited with %d. Its log:\n%s", status, log);
    return false;
}

void server_stop(struct server *server)
{
    CHECK(ends_cleanly(server, SIGTERM, 0), "the server did not stop cleanly");
}

void server_kill(struct server *server)
{
    CHECK(ends_cleanly(server, SIGKILL, 128 + SIGKILL), "the server had already failed");
}

bool server_stop_all(void)
{
    bool clean = true;
    while (newest) {
        struct server *server = newest;
        newest = server->older;
        if (!server->process.ended && !ends_cleanly(server, SIGTERM, 0))
            clean = false;
        close(server->process.output);
        free(server);
    }
    return clean;
}
