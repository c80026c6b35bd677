#include "service/base/clock.h"

#include <stdatomic.h>
#include <time.h>

#include "service/base/macros.h"

// The steady clock starts 17 years before boot, so that a deadline that passed while the machine
// was off is still a positive time.
#define STEADY_ORIGIN_US (((uint64_t)1 << 39) * 1000)

static _Atomic uint64_t stopped_steady_us, stopped_wall_us;

static uint64_t read_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

uint64_t clock_now_us(void)
{
    uint64_t stopped = stopped_steady_us;
    return stopped ? stopped : STEADY_ORIGIN_US + read_us(CLOCK_BOOTTIME);
}

uint64_t clock_now_ms(void)
{
    return clock_now_us() / 1000;
}

uint64_t clock_wall_us(void)
{
    return stopped_steady_us ? stopped_wall_us : read_us(CLOCK_REALTIME);
}

// The clocks cannot be read at one instant. Keeping the last answer until they really move apart
// makes a conversion repeatable.
static int64_t wall_lead_ms(void)
{
    static _Atomic int64_t last_lead_ms;
    uint64_t before_us, wall_us;
    do {
        before_us = clock_now_us();
        wall_us = clock_wall_us();
    } while (clock_now_us() - before_us > 100); // the thread was descheduled in between

    int64_t lead_us = (int64_t)(wall_us - before_us);
    int64_t lead_ms = last_lead_ms;
    if (lead_us - lead_ms * 1000 > 700 || lead_ms * 1000 - lead_us > 700)
        last_lead_ms = lead_ms = (lead_us + (lead_us < 0 ? -500 : 500)) / 1000;
    return lead_ms;
}

uint64_t clock_to_wall_ms(uint64_t steady_ms)
{
    int64_t wall_ms = (int64_t)steady_ms + wall_lead_ms();
    return (uint64_t)MAX(wall_ms, 1);
}

void clock_set(uint64_t steady_us, uint64_t wall_us)
{
    stopped_wall_us = wall_us;
    stopped_steady_us = steady_us;
}
