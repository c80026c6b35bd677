#include "api/server/pace.h"

#include "service/base/macros.h"

#define BYTES_PER_SECOND (16 * KIB)
// TCP moves in bursts, so a transfer may get this far ahead.
#define CREDIT_MS 2000

static uint64_t time_for(uint64_t bytes)
{
    return bytes * 1000 / BYTES_PER_SECOND;
}

void pace_start(struct pace *pace, uint64_t now)
{
    pace->sampled_at = pace->progressed_at = now;
    pace->keeps_up_until = now + PACE_SAMPLE_MS;
}

void pace_sample(struct pace *pace, uint64_t now)
{
    uint64_t bytes = pace->received + pace->sent;
    uint64_t from = MAX(pace->keeps_up_until, pace->sampled_at);
    pace->keeps_up_until = MIN(from + time_for(bytes - pace->bytes_at_sample), now + CREDIT_MS);
    pace->bytes_at_sample = bytes;
    pace->sampled_at = now;
    if (bytes >= pace->bytes_at_progress + BYTES_PER_SECOND) {
        pace->bytes_at_progress = bytes;
        pace->progressed_at = now;
    }
}

bool pace_is_slow(const struct pace *pace)
{
    return pace->keeps_up_until < pace->sampled_at;
}

bool pace_has_stalled(const struct pace *pace, uint64_t timeout_ms)
{
    return pace->sampled_at >= pace->progressed_at + timeout_ms + time_for(pace->unseen);
}
