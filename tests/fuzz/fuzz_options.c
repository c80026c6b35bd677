// A command line whose words are separated by spaces. Those that begin with LAPSE_ are variables.
#include <netdb.h>

#include "service/base/log.h"
#include "service/base/units.h"
#include "service/cache/cache.h"
#include "service/config/config.h"
#include "tests/fuzz/harness.h"

// No input reaches a name server or a real file: hosts are numbers, and a file holds its own path.
typeof(getaddrinfo) __real_getaddrinfo, __wrap_getaddrinfo;
typeof(fopen) __real_fopen, __wrap_fopen;
static bool is_parsing;

int __wrap_getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
                       struct addrinfo **found)
{
    struct addrinfo numeric = *hints;
    numeric.ai_flags |= AI_NUMERICHOST;
    return __real_getaddrinfo(host, service, &numeric, found);
}

FILE *__wrap_fopen(const char *path, const char *mode)
{
    return is_parsing ? fmemopen((char *)path, strlen(path), "r") : __real_fopen(path, mode);
}

static void check_settings(const struct config *config, const struct machine *machine)
{
    CHECK(config->threads >= 1 && config->timeout_ms >= 1 && config->policy <= CACHE_S3FIFO);
    CHECK(config->max_value >= 1 &&
          config->max_value <= MIN(config->max_memory / 4, ITEM_VALUE_MAX));
    CHECK(config->event_buffer >= 1 && config->event_buffer <= config->max_memory / 10);
    CHECK(config->max_connections >= 1 && config->max_connections < machine->descriptors);
    CHECK(config->clear_factor < FRACTION_ONE && config->default_ttl_ms <= DURATION_MAX_MS);
    CHECK(!config->tls_cert.path == !config->tls_key.path);
    CHECK(config->listen.count >= 1 && config->listen.count <= ADDRESSES_MAX);
    for (size_t i = 0; i < config->listen.count && !config_has_tokens(config) && !config->no_auth;
         i++) {
        char shown[ADDRESS_TEXT_MAX];
        address_format(&config->listen.items[i], shown);
        CHECK(!strncmp(shown, "127.", 4) || !strncmp(shown, "[::1", 4) ||
              !strncmp(shown, "unix:", 5));
    }
}

void fuzz(struct text input)
{
    static const struct machine machine = {{GIB, 2}, 8 * GIB, 4, 4096};
    char *argv[64] = {"lapse"}, *rest = fuzz_string(input);
    int argc = 1;
    clearenv();
    for (char *word; argc < (int)COUNT_OF(argv) - 1 && (word = strtok_r(rest, " ", &rest));) {
        if (text_starts_with(text_of(word), TEXT("LAPSE_")))
            putenv(word);
        else
            argv[argc++] = word;
    }

    struct config config;
    log_configure(LOG_ERROR, LOG_TEXT);
    is_parsing = true;
    bool is_parsed = config_parse(&config, argc, argv);
    is_parsing = false;
    clearenv();
    if (is_parsed && (config.help || config.version))
        CHECK(!config.error[0]);
    else if (is_parsed && config_complete(&config, &machine))
        check_settings(&config, &machine);
    else
        CHECK(strchr(config.error, ':') && !strpbrk(config.error, "\r\n\x1b"));
    config_free(&config);
}
