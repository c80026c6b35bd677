// Each worker holds a keyring, and trades it in when it finds a newer one. So a request writes to
// nothing that is shared.
#include "api/access/gate.h"

#include <pthread.h>
#include <stdlib.h>

#include "api/access/sources.h"

_Static_assert(TOKEN_KINDS *CONFIG_FILES_MAX <= RELOAD_FILES_MAX, "all are read together");

struct edition {
    struct keyring keyring;
    uint64_t number;
    _Atomic size_t holders;
};

struct gate {
    size_t source_count;
    struct token_source sources[RELOAD_FILES_MAX];
    struct reload_group group;
    void (*changed)(void *context);
    void *context;
    char error[CONFIG_ERROR_MAX];

    pthread_mutex_t lock; // keeps `newest` from being released while a worker takes hold of it
    struct edition *_Atomic newest;
    size_t worker_count;
    struct edition *held[];
};

static void release(struct edition *edition)
{
    if (edition && --edition->holders == 0) {
        keyring_free(&edition->keyring);
        free(edition);
    }
}

static const char *put_in_force(void *context, const struct text *contents)
{
    struct gate *gate = context;
    struct edition *old = gate->newest, *edition = malloc(sizeof *edition);
    if (!edition)
        return "there is no memory for the tokens";
    *edition = (struct edition){.number = old ? old->number + 1 : 1, .holders = 1};
    for (size_t i = 0; i < gate->source_count; i++)
        gate->sources[i].content = contents[i];
    if (!sources_read(gate->sources, gate->source_count, &edition->keyring, gate->error)) {
        release(edition);
        return gate->error;
    }
    pthread_mutex_lock(&gate->lock);
    gate->newest = edition;
    pthread_mutex_unlock(&gate->lock);
    release(old);
    if (gate->changed)
        gate->changed(gate->context);
    return NULL;
}

struct gate *gate_create(struct config *config)
{
    struct gate *gate = calloc(1, sizeof *gate + config->threads * sizeof(struct edition *));
    if (!gate) {
        config_refuse(config, "there is no memory for the tokens");
        return NULL;
    }
    gate->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    gate->worker_count = config->threads;
    gate->group = (struct reload_group){"the tokens", .apply = put_in_force, .context = gate};
    struct text contents[RELOAD_FILES_MAX];
    for (enum token_kind kind = 0; kind < TOKEN_KINDS; kind++) {
        for (size_t i = 0; i < config->tokens[kind].count; i++, gate->source_count++) {
            const struct config_file *file = &config->tokens[kind].items[i];
            gate->sources[gate->source_count] = (struct token_source){kind, .path = file->path};
            gate->group.files[gate->source_count] = file;
            contents[gate->source_count] = buffer_text(&file->content);
        }
    }
    const char *error = put_in_force(gate, contents);
    if (!error)
        return gate;
    config_refuse(config, "%s", error);
    free(gate);
    return NULL;
}

void gate_destroy(struct gate *gate)
{
    if (!gate)
        return;
    for (size_t i = 0; i < gate->worker_count; i++)
        release(gate->held[i]);
    release(gate->newest);
    free(gate);
}

struct reload_group gate_reload_group(struct gate *gate, void (*changed)(void *context),
                                      void *context)
{
    if (!gate)
        return (struct reload_group){0};
    gate->changed = changed;
    gate->context = context;
    return gate->group;
}

const struct keyring *gate_keyring(struct gate *gate, unsigned worker, uint64_t *edition)
{
    struct edition **held = &gate->held[worker];
    if (*held != gate->newest) {
        release(*held);
        pthread_mutex_lock(&gate->lock);
        *held = gate->newest;
        (*held)->holders++;
        pthread_mutex_unlock(&gate->lock);
    }
    *edition = (*held)->number;
    return &(*held)->keyring;
}
