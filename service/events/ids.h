// A position as subscribers see it: enciphered, under a key of this run's. Positions count the
// events of every filter, so in the clear they would tell one subscriber about another's.
#pragma once

#include <nettle/aes.h>

struct event_ids {
    struct aes128_ctx encipher, decipher;
};

struct event_id {
    uint64_t halves[2];
};

void event_ids_init(struct event_ids *ids);
struct event_id event_id_of(const struct event_ids *ids, uint64_t position);
// 0, which is never held, for an id that this run did not give out.
uint64_t event_id_position(const struct event_ids *ids, struct event_id id);
