// The settings of a run: from flags, then LAPSE_* variables, then what the machine allows.
#pragma once

#include <stdio.h>

#include "service/base/buffer.h"
#include "service/config/address.h"
#include "service/config/container.h"
#include "service/config/file.h"

#define CONFIG_ORIGINS_MAX 32
#define CONFIG_FILES_MAX 8
#define CONFIG_TOKEN_MAX 512
#define CONFIG_ERROR_MAX 320

enum token_kind {
    TOKENS_ADMIN,
    TOKENS_READ,
    TOKENS_SCOPED, // the access file's
    TOKEN_KINDS,
};

// Their paths are copies. One with no path holds what a variable did.
struct config_files {
    struct config_file items[CONFIG_FILES_MAX];
    size_t count;
};

// Texts point into the arguments or the environment; buffers are config_free's.
struct config {
    struct addresses listen;
    uint64_t threads;
    uint64_t max_memory, max_entries, max_value, event_buffer;
    uint64_t clear_factor; // in billionths
    uint64_t policy;       // enum cache_policy
    uint64_t default_ttl_ms, timeout_ms;
    uint64_t max_connections;
    uint64_t receive_buffer;                 // for each socket; 0 leaves it to the kernel
    struct config_files tokens[TOKEN_KINDS]; // api/access reads them
    bool no_auth;
    struct origins {
        struct text items[CONFIG_ORIGINS_MAX];
        size_t count;
    } cors_origins;
    struct config_file tls_cert, tls_key; // PEM
    const char *data_dir;                 // NULL for none
    uint64_t log_level, log_format;       // enum log_level, enum log_format
    bool health_check, help, version;

    // Why the settings were refused: one line that names the option.
    char error[CONFIG_ERROR_MAX];
    bool may_work_later;
};

static inline bool config_has_tokens(const struct config *config)
{
    return config->tokens[TOKENS_ADMIN].count || config->tokens[TOKENS_SCOPED].count;
}

struct machine {
    struct container_limits container;
    uint64_t memory_bytes, cpus, descriptors;
};

// options.c: reads the flags and the variables. Sizes that were not given stay 0.
bool config_parse(struct config *config, int argc, char **argv);
void config_print_help(FILE *out);
void config_free(struct config *config);
// Always returns false.
bool config_refuse(struct config *config, const char *format, ...) PRINTF_LIKE(2);

// config.c: fills in the rest, and checks the settings against each other.
bool config_complete(struct config *config, const struct machine *machine);
// Also raises the limit on descriptors as far as it goes.
struct machine machine_inspect(void);
