// The load generator. It sends one request over and over, in any protocol, with a fresh key in
// each place where the key pattern stands. One wrong or missing reply makes it exit 1.
//
// So that the driver can read the server's CPU time around the requests alone, it connects, prints
// "ready", starts on a byte from stdin, and prints its figures before it disconnects. The end of
// stdin stops it early. driver/load.py describes the options.

#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "service/base/clock.h"
#include "service/base/histogram.h"
#include "service/base/list.h"
#include "service/base/macros.h"
#include "tests/bench/keys.h"
#include "tests/bench/streams.h"

#define MOST_KEYS_IN_A_REQUEST 1000

static struct {
    const char *address, *request_path, *pattern;
    uint64_t connections, milliseconds, requests, rate;
    uint64_t streams; // on each connection, in HTTP/2; 0 for a protocol that has none
    bool tls, reconnect;
    struct keys keys;
    struct reply_rules rules;
} options;

static struct {
    char *bytes;
    size_t length;
    size_t own_length; // each client has a copy of this much; a large value after it is shared
    size_t key_offsets[MOST_KEYS_IN_A_REQUEST], key_count;
} request;

struct connection {
    struct wire wire;
    bool wants_room;
    struct streams *streams; // or NULL, and then it has one client
    struct link unflushed;
    struct client *client;
};

// It has one request in flight at a time.
struct client {
    struct connection *connection;
    char *own;
    size_t sent;
    uint64_t due_us;
    bool answered;
    struct stream stream;
};

struct run {
    uint64_t start_us, end_us, limit;
    uint64_t begun, finished;
    struct histogram latency;
};

static int epoll_fd, timer_fd;
static struct client **idle;
static size_t idle_count;
static struct link unflushed = {&unflushed, &unflushed};
static struct run *current_run;

static void *allocate(size_t count, size_t size)
{
    void *block = calloc(count, size);
    if (!block)
        err(1, "calloc");
    return block;
}

static void parse_options(int argc, char **argv)
{
    static const struct option names[] = {
        {"address", 1, 0, 'a'},      {"tls", 1, 0, 't'},         {"request", 1, 0, 'f'},
        {"pattern", 1, 0, 'p'},      {"first", 1, 0, '1'},       {"keys", 1, 0, 'k'},
        {"order", 1, 0, 'o'},        {"connections", 1, 0, 'c'}, {"streams", 1, 0, '2'},
        {"milliseconds", 1, 0, 'm'}, {"requests", 1, 0, 'n'},    {"rate", 1, 0, 'r'},
        {"reconnect", 1, 0, 'x'},    {"starts", 1, 0, 's'},      {"exact-bytes", 1, 0, 'e'},
        {"least-body", 1, 0, 'l'},   {"bodiless", 1, 0, 'b'},    {0},
    };
    for (int name; (name = getopt_long(argc, argv, "", names, NULL)) != -1;) {
        uint64_t number = optarg ? strtoull(optarg, NULL, 10) : 0;
        // clang-format off
        switch (name) {
        case 'a': options.address = optarg; break;
        case 't': options.tls = number; break;
        case 'f': options.request_path = optarg; break;
        case 'p': options.pattern = optarg; break;
        case '1': options.keys.first = number; break;
        case 'k': options.keys.count = number; break;
        case 'o': options.keys.order = number; break;
        case 'c': options.connections = number; break;
        case '2': options.streams = number; break;
        case 'm': options.milliseconds = number; break;
        case 'n': options.requests = number; break;
        case 'r': options.rate = number; break;
        case 'x': options.reconnect = number; break;
        case 's': options.rules.starts = optarg; break;
        case 'e': options.rules.exact_bytes = number; break;
        case 'l': options.rules.least_body = number; break;
        case 'b': options.rules.bodiless = number; break;
        default: exit(2);
        }
        // clang-format on
    }
    if (!options.address || !options.request_path || !options.pattern || !options.keys.count ||
        !options.connections || !options.milliseconds || !options.rules.starts)
        errx(2, "an option is missing; `make bench` runs this program");
    // Each run draws other keys, or it would find those of the last run in the CPU's cache.
    if (options.keys.order != KEYS_SEQUENTIAL)
        options.keys.drawn = clock_now_us() << 20;
    keys_prepare(&options.keys);
}

static void read_request(void)
{
    FILE *file = fopen(options.request_path, "r");
    struct stat status;
    if (!file || fstat(fileno(file), &status) != 0)
        err(1, "%s", options.request_path);
    request.bytes = allocate(status.st_size + 1, 1);
    request.length = fread(request.bytes, 1, status.st_size, file);
    fclose(file);

    for (const char *key; (key = strstr(request.bytes + request.own_length, options.pattern));) {
        if (request.key_count == MOST_KEYS_IN_A_REQUEST)
            errx(1, "too many keys in the request");
        request.key_offsets[request.key_count++] = key - request.bytes;
        request.own_length = key - request.bytes + strlen(options.pattern);
    }
    const char *head_end = strstr(request.bytes, "\r\n\r\n");
    if (options.streams && head_end)
        request.own_length = MAX(request.own_length, (size_t)(head_end + 4 - request.bytes));
    if (request.length - request.own_length < 32 * KIB)
        request.own_length = request.length;
}

static void watch(int operation, int fd, uint32_t events, void *owner)
{
    if (epoll_ctl(epoll_fd, operation, fd, &(struct epoll_event){events, {.ptr = owner}}) != 0)
        err(1, "epoll_ctl");
}

static void open_wire(struct connection *connection)
{
    connection->wire = wire_open(options.address, options.tls, options.streams);
    watch(EPOLL_CTL_ADD, connection->wire.fd, EPOLLIN, connection);
}

static void want_room(struct connection *connection, bool wants_room)
{
    if (wants_room != connection->wants_room)
        watch(EPOLL_CTL_MOD, connection->wire.fd, EPOLLIN | (wants_room ? EPOLLOUT : 0),
              connection);
    connection->wants_room = wants_room;
}

static void flush_streams(void)
{
    LIST_EACH (link, &unflushed) {
        struct connection *connection = CONTAINER_OF(link, struct connection, unflushed);
        want_room(connection, !streams_flush(connection->streams));
        list_remove(link);
    }
}

static void submit(struct client *client)
{
    client->stream.parts[0] = (struct text){client->own, request.own_length};
    client->stream.parts[1] =
        (struct text){request.bytes + request.own_length, request.length - request.own_length};
    streams_submit(client->connection->streams, &client->stream);
    list_move_to_end(&unflushed, &client->connection->unflushed);
}

static void send_more(struct client *client)
{
    for (size_t taken = 1; taken && client->sent < request.length; client->sent += taken) {
        size_t own = MIN(client->sent, request.own_length);
        size_t shared = MAX(client->sent, request.own_length);
        taken = wire_send(client->connection->wire,
                          (struct iovec[]){{client->own + own, request.own_length - own},
                                           {request.bytes + shared, request.length - shared}});
    }
    want_room(client->connection, client->sent < request.length);
}

// At a fixed rate a request's time runs from when it was due, so a pause counts against every
// request that it delays, and not just the few that were in flight.
static void begin_due_requests(struct run *run)
{
    while (idle_count && run->begun < run->limit) {
        uint64_t now = clock_now_us();
        uint64_t due = options.rate ? run->start_us + run->begun * 1000000 / options.rate : now;
        if (due >= run->end_us)
            run->limit = run->begun;
        if (due >= run->end_us || due > now)
            return;
        struct client *client = idle[--idle_count];
        for (size_t i = 0; i < request.key_count; i++)
            keys_spell(client->own + request.key_offsets[i], options.pattern,
                       keys_draw(&options.keys));
        if (options.reconnect)
            open_wire(client->connection);
        client->due_us = due;
        client->sent = 0;
        client->answered = false;
        memset(&client->stream.reply, 0,
               options.streams ? offsetof(struct reply, head) + 1 : sizeof(struct reply));
        run->begun++;
        (options.streams ? submit : send_more)(client);
    }
}

static void finish(struct stream *stream)
{
    struct client *client = CONTAINER_OF(stream, struct client, stream);
    histogram_record(&current_run->latency, clock_now_us() - client->due_us);
    current_run->finished++;
    idle[idle_count++] = client;
}

// With a connection for each request, the server closes first.
static void receive_more(struct connection *connection)
{
    static char buffer[256 * KIB];
    struct client *client = connection->client;
    do {
        ssize_t length = wire_receive(connection->wire, buffer, sizeof(buffer));
        struct text bytes = {buffer, length};
        if (length < 0)
            return;
        if (length == 0 && options.reconnect && client->answered) {
            wire_close(connection->wire);
            finish(&client->stream);
            return;
        }
        if (length == 0)
            errx(1, "the server closed a connection");
        if (connection->streams)
            streams_receive(connection->streams, bytes);
        else
            client->answered = reply_take(&client->stream.reply, &options.rules, bytes);
    } while (wire_has_buffered(connection->wire));
    if (client->answered && !options.reconnect)
        finish(&client->stream);
}

static void handle(struct run *run, const struct epoll_event *event)
{
    if (event->data.ptr == stdin) {
        watch(EPOLL_CTL_DEL, STDIN_FILENO, 0, NULL);
        run->end_us = MIN(run->end_us, clock_now_us());
        return;
    }
    if (event->data.ptr == &timer_fd) {
        uint64_t ticks;
        if (read(timer_fd, &ticks, sizeof(ticks)) < 0)
            err(1, "timer");
        return;
    }
    struct connection *connection = event->data.ptr;
    if (connection->streams)
        list_move_to_end(&unflushed, &connection->unflushed);
    else if (event->events & EPOLLOUT)
        send_more(connection->client);
    if (event->events & ~EPOLLOUT)
        receive_more(connection);
}

static void perform(struct run *run)
{
    current_run = run;
    run->start_us = clock_now_us();
    run->end_us = run->start_us + options.milliseconds * 1000;
    if (options.rate) {
        struct timespec period = {.tv_nsec = (long)(1000000000 / options.rate)};
        timerfd_settime(timer_fd, 0, &(struct itimerspec){period, period}, NULL);
    }
    begin_due_requests(run);
    flush_streams();
    for (uint64_t heard_us = run->start_us; run->finished < run->limit;) {
        struct epoll_event events[256];
        int count = epoll_wait(epoll_fd, events, COUNT_OF(events), 1000);
        uint64_t finished = run->finished;
        for (int i = 0; i < count; i++) {
            handle(run, &events[i]);
            begin_due_requests(run);
            flush_streams();
        }
        if (run->finished > finished)
            heard_us = clock_now_us();
        else if (clock_now_us() - heard_us > WIRE_PATIENCE_S * 1000000)
            errx(1, "no whole reply for %d s", WIRE_PATIENCE_S);
    }
    current_run = NULL;
}

static void add_connection(void)
{
    struct connection *connection = allocate(1, sizeof *connection);
    list_init(&connection->unflushed);
    if (!options.reconnect)
        open_wire(connection);
    if (options.streams) {
        connection->streams = allocate(1, sizeof(struct streams));
        streams_open(connection->streams, connection->wire, &options.rules, finish);
    }
    size_t added = 0;
    do {
        struct client *client = connection->client = idle[idle_count++] =
            allocate(1, sizeof *client);
        client->connection = connection;
        client->own =
            memcpy(allocate(request.own_length + 1, 1), request.bytes, request.own_length);
    } while (++added < options.streams);
}

int main(int argc, char **argv)
{
    parse_options(argc, argv);
    read_request();
    signal(SIGPIPE, SIG_IGN);
    setlinebuf(stdout);
    epoll_fd = epoll_create1(0);
    timer_fd = timerfd_create(CLOCK_MONOTONIC, 0);
    watch(EPOLL_CTL_ADD, timer_fd, EPOLLIN, &timer_fd);

    idle = allocate(options.connections * MAX(options.streams, 1), sizeof(struct client *));
    for (uint64_t i = 0; i < options.connections; i++)
        add_connection();
    // A connection's first request pays for its buffers. A counted run has no request to spare.
    if (!options.requests)
        perform(&(struct run){.limit = idle_count});

    puts("ready");
    if (getchar() == EOF)
        return 1;
    watch(EPOLL_CTL_ADD, STDIN_FILENO, EPOLLIN, stdin);
    struct run run = {.limit = options.requests ? options.requests : UINT64_MAX};
    perform(&run);
    if (run.finished < options.requests)
        errx(1, "time ran out after %" PRIu64 " requests", run.finished);
    printf("%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", run.finished,
           histogram_quantile_us(&run.latency, 0.99), (uint64_t)run.latency.max_us);
    while (getchar() != EOF)
        continue;
    return 0;
}
