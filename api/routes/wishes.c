#include "api/routes/wishes.h"

#include "service/base/clock.h"

const char *wishes_conflict(const struct wishes *wishes, unsigned given)
{
    if ((given & WISH(TTL)) && (given & WISH(EXPIRES)))
        return "ttl and expires both set the deadline. Give one of them";
    if (wishes->queue[0] && (given & WISH(PIN)) && !wishes->pin)
        return "queue pins the entry. Leave pin out";
    return NULL;
}

void wishes_apply(const struct wishes *wishes, unsigned given, uint64_t default_ttl_ms,
                  unsigned kept_unless_given, struct change *change)
{
    struct settings *settings = &change->item.settings;
    bool keeps_ttl = wishes->ttl_ms == TTL_KEEP;
    settings->ttl_ms = !(given & WISH_ANY_EXPIRY) ? default_ttl_ms : keeps_ttl ? 0 : wishes->ttl_ms;
    settings->fixed_deadline = given & WISH(EXPIRES) ? clock_from_wall_ms(wishes->expires_at) : 0;
    settings->idle_ms = wishes->idle_ms;
    settings->is_pinned = wishes->pin;
    memcpy(settings->queue, wishes->queue, wishes->queue[0] ? sizeof settings->queue : 1);

    unsigned named = (given & (WISH(TTL) | WISH(EXPIRES)) && !keeps_ttl ? KEEP_DEADLINE : 0) |
                     (given & WISH(IDLE) ? KEEP_IDLE : 0) | (given & WISH(PIN) ? KEEP_PIN : 0) |
                     (given & WISH(QUEUE) ? KEEP_QUEUE : 0);
    change->keeps = kept_unless_given & ~named;
    change->pins_if_room &= !(given & WISH(PIN));
}
