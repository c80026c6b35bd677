// The timers of a loop, against a plain array.
#include <stdlib.h>

#include "service/base/clock.h"
#include "service/base/timer.h"
#include "tests/support/failure.h"

#define COUNT 200

static struct timer each[COUNT];
static uint64_t expected[COUNT], now, last_fired;

static void fire(struct timer *timer)
{
    uint64_t *due = &expected[timer - each];
    assert_in_range(*due, last_fired, now);
    last_fired = *due;
    *due = CLOCK_NEVER;
}

static void timers_fire_in_order_once_and_never_early(void **state UNUSED)
{
    struct timers timers = {0};
    unsigned seed = 1;
    for (size_t i = 0; i < COUNT; i++) {
        each[i].fire = fire;
        expected[i] = CLOCK_NEVER;
    }
    for (int round = 0; round < 100000; round++) {
        size_t index = (size_t)rand_r(&seed) % COUNT;
        expected[index] = rand_r(&seed) % 4 ? now + (uint64_t)rand_r(&seed) % 500 : CLOCK_NEVER;
        timer_set(&timers, &each[index], expected[index]);
        now += (uint64_t)rand_r(&seed) % 3;
        timers_fire(&timers, now);
        uint64_t earliest = CLOCK_NEVER;
        for (size_t i = 0; i < COUNT; i++)
            earliest = MIN(earliest, expected[i]);
        assert_true(earliest > now && timers_next_due(&timers) == earliest);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(timers_fire_in_order_once_and_never_early)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
