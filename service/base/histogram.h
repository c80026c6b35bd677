// Microseconds, counted in buckets that are at most an eighth wide. Any thread may use one.
#pragma once

#include <stdint.h>

// Enough for 19 hours; the last bucket takes what is longer.
#define HISTOGRAM_BUCKETS 272

// All zeroes is an empty histogram.
struct histogram {
    _Atomic uint64_t counts[HISTOGRAM_BUCKETS];
    _Atomic uint64_t sum_us, max_us;
};

void histogram_record(struct histogram *histogram, uint64_t microseconds);
void histogram_add(struct histogram *total, const struct histogram *part);
// How many samples are no longer than `bound_us`: exact for a power of two, and for UINT64_MAX.
uint64_t histogram_count_up_to(const struct histogram *histogram, uint64_t bound_us);
// Never below the true quantile, nor above the longest sample; 0 when empty.
uint64_t histogram_quantile_us(const struct histogram *histogram, double quantile);
