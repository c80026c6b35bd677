// The keyring that is in force, which a reload replaces while the workers read it.
#pragma once

#include "api/access/keyring.h"
#include "service/config/reload.h"

struct gate;

// `config` names some tokens, and outlives the gate. If they are not usable, it says why in
// `config->error` and returns NULL.
struct gate *gate_create(struct config *config);
// NULL is fine.
void gate_destroy(struct gate *gate);
// `changed` runs on the reloader's thread once a new keyring is in force. `gate` may be NULL.
struct reload_group gate_reload_group(struct gate *gate, void (*changed)(void *context),
                                      void *context);

// For that worker's thread. The keyring lasts until its next call. `*edition` rises with each new
// one, and is never 0.
const struct keyring *gate_keyring(struct gate *gate, unsigned worker, uint64_t *edition);
