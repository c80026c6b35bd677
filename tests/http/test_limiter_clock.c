// The limiter beside a plain GCRA, on a clock that the test sets.
#include "tests/support/support.h"

#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    CLIENTS = 64,
    ROUNDS = 90,
    ROUNDS_PER_START = 30,
    // A token takes 10/7 s, which is no whole number of microseconds.
    COUNT = 7,
    PERIOD_US = 10000000,
    BURST = 100,
};

// The theoretical arrival time. The reference counts in microseconds times COUNT, so it is exact.
static int64_t arrival;

// What the call is told, in one line.
static const char *decide(int64_t now_us, int cost)
{
    int64_t now = now_us * COUNT, tolerance = (int64_t)BURST * PERIOD_US, per_ms = COUNT * 1000LL;
    arrival = MAX(arrival, now);
    int64_t excess = arrival + (int64_t)cost * PERIOD_US - tolerance - now;
    if (excess <= 0)
        arrival += (int64_t)cost * PERIOD_US;
    return text("%d %d %ld", excess <= 0 ? 200 : 429,
                (int)((tolerance - arrival + now) / PERIOD_US),
                (long)howmany(excess <= 0 ? arrival - now : excess, per_ms));
}

static const char *line_of(const struct reply *reply)
{
    const cJSON *json = reply_json(reply);
    return text("%d %d %ld", reply->status, (int)json_number(json, "remaining"),
                lround(1000 * json_number(json, reply->status == 200 ? "reset" : "retry_after")));
}

static int compare_lines(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

// The calls are alike, so in whatever order they arrive they must get the same set of answers.
// Returns how many were admitted.
static int race(const int *sockets, int64_t now_us, int cost)
{
    const char *expected[CLIENTS], *heard[CLIENTS];
    const char *request = raw_request(
        text("POST /keys/a?rate=%d/%dms&burst=%d&cost=%d", COUNT, PERIOD_US / 1000, BURST, cost));
    for (int i = 0; i < CLIENTS; i++)
        raw_send(sockets[i], request);
    int admitted = 0;
    for (int i = 0; i < CLIENTS; i++) {
        expected[i] = decide(now_us, cost);
        heard[i] = line_of(raw_reply(sockets[i]));
        admitted += heard[i][0] == '2';
    }
    qsort(expected, CLIENTS, sizeof *expected, compare_lines);
    qsort(heard, CLIENTS, sizeof *heard, compare_lines);
    for (int i = 0; i < CLIENTS; i++)
        assert_string_equal(heard[i], expected[i]);
    return admitted;
}

// Often to the very microsecond at which the call would be admitted, or the one before.
static int64_t next_time(int64_t now_us, int cost, unsigned *seed)
{
    int64_t admits_at = howmany(arrival + (int64_t)(cost - BURST) * PERIOD_US, COUNT);
    int choice = rand_r(seed) % 8;
    if (choice < 4)
        return MAX(now_us, admits_at - choice % 2);
    return now_us + rand_r(seed) % ((choice == 4 ? 30 : 3) * PERIOD_US);
}

static void racers_are_admitted_as_the_reference_admits_them_across_crashes(void **state UNUSED)
{
    const char *clock_file = scratch_file("8 bytes!"), *directory = scratch_directory();
    int fd = open(clock_file, O_RDWR | O_CLOEXEC);
    _Atomic int64_t *now_us = mmap(NULL, sizeof *now_us, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    assert_ptr_not_equal(now_us, MAP_FAILED);
    *now_us = 1800000000123456;
    setenv("LAPSE_BINARY", text("%s-set-clock", getenv("LAPSE_BINARY") ?: "build/lapse"), 1);

    unsigned seed = 1;
    int admitted = 0, sockets[CLIENTS];
    for (int start = 0; start < ROUNDS / ROUNDS_PER_START; start++) {
        struct server *server = server_start(text("CLOCK_FILE=%s", clock_file), "--data-dir",
                                             directory, "--threads=4", "--timeout=1h");
        for (int i = 0; i < CLIENTS; i++)
            sockets[i] = raw_connect(server);
        for (int round = 0; round < ROUNDS_PER_START; round++) {
            int cost = 1 + rand_r(&seed) % 3;
            *now_us = next_time(*now_us, cost, &seed);
            admitted += race(sockets, *now_us, cost);
        }
        server_kill(server);
        for (int i = 0; i < CLIENTS; i++)
            close(sockets[i]);
        *now_us += rand_r(&seed) % PERIOD_US;
    }
    assert_in_range(admitted, ROUNDS, ROUNDS * CLIENTS / 2);
    close(fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(racers_are_admitted_as_the_reference_admits_them_across_crashes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
