// The defaults that depend on the machine, and the rules between options.
#include "service/config/config.h"

#include <inttypes.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include "service/base/log.h"

// A container's limit is shared out as follows. Connections get 20%, at an average of
// CONNECTION_BYTES each with their socket buffers, and the program itself gets BASE_BYTES. The rest
// is one largest value and 1.5 times --max-memory: 1.05 for entries, 0.25 for the overload budget,
// 0.1 for events, and 0.1 for what the kernel charges, such as the journal's unsynced pages.
#define CONNECTIONS_PERCENT 20
#define CONNECTION_BYTES (128 * KIB)
#define BASE_BYTES (16 * MIB)

#define DEFAULT_MAX_CONNECTIONS 10000
#define DEFAULT_MAX_VALUE (64 * MIB)
#define DEFAULT_EVENT_BUFFER (16 * MIB)

// For listeners, monitors, the journal and connections that are on their way out.
#define SPARE_DESCRIPTORS 64
#define DESCRIPTORS_PER_THREAD 6

struct machine machine_inspect(void)
{
    struct rlimit descriptors;
    getrlimit(RLIMIT_NOFILE, &descriptors);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){descriptors.rlim_max, descriptors.rlim_max});
    getrlimit(RLIMIT_NOFILE, &descriptors);
    cpu_set_t cpus;
    return (struct machine){
        .container = container_read_limits(""),
        .memory_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize(),
        .cpus = (uint64_t)(sched_getaffinity(0, sizeof cpus, &cpus) == 0
                               ? CPU_COUNT(&cpus)
                               : sysconf(_SC_NPROCESSORS_ONLN)),
        .descriptors = descriptors.rlim_cur,
    };
}

// A limit that is above the machine's memory is no limit.
static uint64_t container_memory(const struct machine *machine)
{
    uint64_t limit = machine->container.memory_bytes;
    return limit < machine->memory_bytes ? limit : 0;
}

static uint64_t default_max_memory(const struct machine *machine)
{
    uint64_t container = container_memory(machine);
    if (!container)
        return machine->memory_bytes / 4;
    uint64_t shared = container / 100 * (100 - CONNECTIONS_PERCENT);
    shared -= MIN(shared, BASE_BYTES);
    uint64_t largest_value = MIN(shared / 7, DEFAULT_MAX_VALUE); // a quarter of the result
    return MAX((shared - largest_value) / 3 * 2, container / 5);
}

// Sets an option that may take at most one part in `parts` of --max-memory.
static bool share_memory(struct config *config, const char *flag, uint64_t *size, uint64_t preset,
                         unsigned parts)
{
    uint64_t most = config->max_memory / parts;
    if (*size > most)
        return config_refuse(config,
                             "%s: %" PRIu64 " bytes is over 1/%u of --max-memory (%" PRIu64
                             " bytes): lower it, or raise --max-memory",
                             flag, *size, parts, config->max_memory);
    *size = *size ? *size : MIN(preset, most);
    return true;
}

static bool limit_connections(struct config *config, const struct machine *machine)
{
    uint64_t spare = SPARE_DESCRIPTORS + DESCRIPTORS_PER_THREAD * config->threads;
    if (machine->descriptors <= spare)
        return config_refuse(config,
                             "--threads: %" PRIu64 " need more than the %" PRIu64
                             " descriptors allowed: lower it, or raise ulimit -n",
                             config->threads, machine->descriptors);
    uint64_t most = machine->descriptors - spare, container = container_memory(machine);
    most -= most / 128; // libmicrohttpd takes up to two for each 256 connections
    if (config->max_connections > most)
        log_write(LOG_WARN, "the descriptor limit allows only %" PRIu64 " connections", most);
    if (!config->max_connections) {
        uint64_t fitting = container / 100 * CONNECTIONS_PERCENT / CONNECTION_BYTES;
        config->max_connections = MIN(DEFAULT_MAX_CONNECTIONS, container ? MAX(fitting, 16) : most);
    }
    config->max_connections = MIN(config->max_connections, most);
    // The kernel would grow it to megabytes, which an upload that waits for room then fills.
    if (container)
        config->receive_buffer =
            MAX(container / 100 * CONNECTIONS_PERCENT / config->max_connections, CONNECTION_BYTES);
    return true;
}

static bool check_access(struct config *config)
{
    bool has_tokens = config_has_tokens(config);
    if (has_tokens && config->no_auth)
        return config_refuse(config, "--no-auth: contradicts the token that is set; drop one");
    if (config->tokens[TOKENS_READ].count && !has_tokens)
        return config_refuse(config, "--read-token-file: needs a token for writing too; give "
                                     "--token-file, LAPSE_TOKEN or --access-file");
    if (!config->tls_cert.path != !config->tls_key.path)
        return config_refuse(config, "--tls-cert and --tls-key: give both, or neither");

    for (size_t i = 0; i < config->listen.count && !has_tokens && !config->no_auth; i++) {
        char address[ADDRESS_TEXT_MAX];
        address_format(&config->listen.items[i], address);
        if (!address_is_loopback(&config->listen.items[i]))
            return config_refuse(config,
                                 "--listen: other machines can reach %s; set a token "
                                 "(--token-file or LAPSE_TOKEN), or give --no-auth",
                                 address);
    }
    return true;
}

bool config_complete(struct config *config, const struct machine *machine)
{
    if (!config->threads)
        config->threads = MIN(machine->cpus, machine->container.cpus ?: machine->cpus);
    if (!config->max_memory)
        config->max_memory = default_max_memory(machine);
    if (!check_access(config) ||
        !share_memory(config, "--max-value", &config->max_value, DEFAULT_MAX_VALUE, 4) ||
        !share_memory(config, "--event-buffer", &config->event_buffer, DEFAULT_EVENT_BUFFER, 10) ||
        !limit_connections(config, machine))
        return false;
    if (container_memory(machine) && config->max_memory > default_max_memory(machine))
        log_write(LOG_WARN,
                  "--max-memory is above the %" PRIu64 " bytes that are safe in this container",
                  default_max_memory(machine));
    return true;
}
