// Two clocks. Deadlines use the steady one, which setting the date does not move and which runs
// on while the machine sleeps. The wall clock is only for what users and files see.
#pragma once

#include <stdint.h>

#define CLOCK_NEVER UINT64_MAX

uint64_t clock_now_us(void);
uint64_t clock_now_ms(void);
uint64_t clock_wall_us(void);

// What to add to a steady time to get Unix milliseconds, as the two clocks stand now. It is rounded
// down, so a deadline that is made from a date never comes early.
int64_t clock_wall_lead_ms(void);
// These never give 0.
uint64_t clock_to_wall_ms(uint64_t steady_ms);
uint64_t clock_from_wall_ms(int64_t wall_ms);

// For tests: stops both clocks at the times given. A steady time of 0 starts them again.
void clock_set(uint64_t steady_us, uint64_t wall_us);
