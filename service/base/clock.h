// Two clocks. Deadlines use the steady one, which setting the date does not move and which runs
// on while the machine sleeps. The wall clock is only for what users and files see.
#pragma once

#include <stdint.h>

#define CLOCK_NEVER UINT64_MAX

uint64_t clock_now_us(void);
uint64_t clock_now_ms(void);
uint64_t clock_wall_us(void);

// A steady time in Unix milliseconds, as the two clocks stand now. It never gives 0.
uint64_t clock_to_wall_ms(uint64_t steady_ms);

// For tests: stops both clocks at the times given. A steady time of 0 starts them again.
void clock_set(uint64_t steady_us, uint64_t wall_us);
