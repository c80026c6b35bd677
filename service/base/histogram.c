#include "service/base/histogram.h"

#include <stdatomic.h>

#include "service/base/macros.h"

#define STEP_BITS 3
#define STEPS (1U << STEP_BITS) // buckets from one power of two to the next

// A bucket includes its upper bound, as Prometheus's `le` does.
static unsigned bucket_of(uint64_t microseconds)
{
    uint64_t below = microseconds ? microseconds - 1 : 0;
    if (below < STEPS)
        return (unsigned)below;
    unsigned shift = 63 - STEP_BITS - (unsigned)__builtin_clzll(below);
    unsigned bucket = shift * STEPS + (unsigned)(below >> shift);
    return MIN(bucket, HISTOGRAM_BUCKETS - 1);
}

static uint64_t upper_bound_us(unsigned bucket)
{
    if (bucket < STEPS)
        return bucket + 1;
    return (uint64_t)(STEPS + bucket % STEPS + 1) << (bucket / STEPS - 1);
}

static void raise_max(struct histogram *histogram, uint64_t microseconds)
{
    uint64_t max = histogram->max_us;
    while (microseconds > max &&
           !atomic_compare_exchange_weak(&histogram->max_us, &max, microseconds))
        continue;
}

void histogram_record(struct histogram *histogram, uint64_t microseconds)
{
    raise_max(histogram, microseconds);
    histogram->counts[bucket_of(microseconds)]++;
    histogram->sum_us += microseconds;
}

void histogram_add(struct histogram *total, const struct histogram *part)
{
    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
        total->counts[i] += part->counts[i];
    total->sum_us += part->sum_us;
    raise_max(total, part->max_us);
}

uint64_t histogram_count_up_to(const struct histogram *histogram, uint64_t bound_us)
{
    uint64_t count = 0;
    for (unsigned i = 0, last = bucket_of(bound_us); i <= last; i++)
        count += histogram->counts[i];
    return count;
}

uint64_t histogram_quantile_us(const struct histogram *histogram, double quantile)
{
    double rank = quantile * (double)histogram_count_up_to(histogram, UINT64_MAX);
    uint64_t seen = 0, max_us = histogram->max_us;
    for (unsigned i = 0; i < HISTOGRAM_BUCKETS - 1; i++) {
        seen += histogram->counts[i];
        if (seen && (double)seen >= rank)
            return MIN(upper_bound_us(i), max_us);
    }
    return max_us;
}
