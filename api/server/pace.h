// How fast a body or a reply is moving. A transfer is slow once it has fallen behind 16 KiB a
// second, and has stalled when it moves less than 16 KiB in --timeout.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define PACE_SAMPLE_MS 500

// It starts as zeroes. Times are steady milliseconds.
struct pace {
    uint64_t received, sent; // running totals of bytes, from any origin
    uint64_t unseen;         // bytes that may be moving although `sent` cannot show it

    uint64_t sampled_at, bytes_at_sample;
    uint64_t progressed_at, bytes_at_progress;
    uint64_t keeps_up_until;
};

// Time before this, when it was not the client's turn, does not count.
void pace_start(struct pace *pace, uint64_t now);
void pace_sample(struct pace *pace, uint64_t now);
// These are as of the last sample.
bool pace_is_slow(const struct pace *pace);
bool pace_has_stalled(const struct pace *pace, uint64_t timeout_ms);
