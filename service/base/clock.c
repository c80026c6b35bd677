#include "service/base/clock.h"

#include <stdatomic.h>
#include <time.h>

#include "service/base/macros.h"

// The steady clock starts 17 years before boot, so that a deadline that passed while the machine
// was off is still a positive time.
#define STEADY_ORIGIN_US (((uint64_t)1 << 39) * 1000)

#define ALIGNMENT_US 3

static uint64_t origin_us;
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
    return stopped ? stopped : origin_us + read_us(CLOCK_BOOTTIME);
}

uint64_t clock_now_ms(void)
{
    return clock_now_us() / 1000;
}

uint64_t clock_wall_us(void)
{
    return stopped_steady_us ? stopped_wall_us : read_us(CLOCK_REALTIME);
}

// Starts the steady clock's milliseconds just after the wall clock's, so that a date converts to a
// deadline that is neither early nor late.
__attribute__((constructor)) static void align_clocks(void)
{
    int64_t lead_us = INT64_MIN;
    for (int i = 0; i < 3; i++) { // the thread may be descheduled between the two readings
        uint64_t wall_us = read_us(CLOCK_REALTIME);
        int64_t least_us = (int64_t)(wall_us - read_us(CLOCK_BOOTTIME));
        lead_us = MAX(lead_us, least_us);
    }
    origin_us = STEADY_ORIGIN_US + (uint64_t)((lead_us - ALIGNMENT_US) % 1000);
}

// The clocks cannot be read at one instant, so a reading gives a range. Keeping the last answer
// while it is in that range makes conversions repeatable.
int64_t clock_wall_lead_ms(void)
{
    static _Atomic int64_t last_lead_ms;
    for (;;) {
        uint64_t before_us = clock_now_us(), wall_us = clock_wall_us();
        int64_t most_us = (int64_t)(wall_us - before_us);
        int64_t least_us = (int64_t)(wall_us - clock_now_us()), lead_ms = last_lead_ms;
        if (lead_ms * 1000 <= most_us + 1 && least_us < (lead_ms + 1) * 1000)
            return lead_ms;
        if (most_us - least_us <= 100) {
            last_lead_ms = lead_ms = most_us / 1000 - (most_us % 1000 < 0);
            return lead_ms;
        }
    }
}

uint64_t clock_to_wall_ms(uint64_t steady_ms)
{
    int64_t wall_ms = (int64_t)steady_ms + clock_wall_lead_ms();
    return (uint64_t)MAX(wall_ms, 1);
}

uint64_t clock_from_wall_ms(int64_t wall_ms)
{
    int64_t steady_ms = wall_ms - clock_wall_lead_ms();
    return (uint64_t)MAX(steady_ms, 1);
}

void clock_set(uint64_t steady_us, uint64_t wall_us)
{
    stopped_wall_us = wall_us;
    stopped_steady_us = steady_us;
}
