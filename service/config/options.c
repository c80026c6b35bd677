// Each option is declared once, here: the flag, the variable and --help all come from the table.
#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>

#include "service/base/log.h"
#include "service/cache/cache.h"
#include "service/config/config.h"
#include "service/config/option.h"

#define HELP_INDENT 28

#define FIELD(name) offsetof(struct config, name)

static const struct option options[] = {
    {"listen", "ADDRESS", option_parse_address, FIELD(listen),
     "HOST:PORT, :PORT for every interface, or unix:PATH", .preset = "localhost:8080",
     .is_list = true},
    {"threads", "N", option_parse_count, FIELD(threads),
     "worker threads (default: the usable CPUs)", .least = 1, .most = 1024},
    {"max-memory", "SIZE", option_parse_size, FIELD(max_memory),
     "for entries and their indexes (default: about half of\n"
     "the container's limit, else a quarter of RAM)",
     .least = 256 * KIB},
    {"max-entries", "N", option_parse_count, FIELD(max_entries), "entry limit; 0 for none",
     .preset = "0"},
    {"clear-factor", "FRACTION", option_parse_fraction, FIELD(clear_factor),
     "share of a limit to free on reaching it", .preset = "0.01"},
    {"policy", "NAME", option_parse_choice, FIELD(policy), "eviction order: lru or s3fifo",
     .preset = "lru", .choices = cache_policy_names},
    {"default-ttl", "DURATION", option_parse_duration, FIELD(default_ttl_ms),
     "for writes that give none; 0 for never", .preset = "0"},
    {"max-value", "SIZE", option_parse_size, FIELD(max_value),
     "largest value, at most a quarter of --max-memory\n(default: 64m, or that)", .least = 1,
     .most = ITEM_VALUE_MAX},
    {"max-connections", "N", option_parse_count, FIELD(max_connections),
     "(default: 10000, or what the container's memory and\nthe descriptor limit allow)", .least = 1,
     .most = 10000000},
    {"timeout", "DURATION", option_parse_timeout, FIELD(timeout_ms),
     "for idle and stalled connections", .preset = "75s"},
    {"event-buffer", "SIZE", option_parse_size, FIELD(event_buffer),
     "history for /events, at most a tenth of --max-memory\n(default: 16m, or that)", .least = KIB},
    {"token-file", "PATH", option_parse_files, FIELD(tokens[TOKENS_ADMIN]),
     "tokens that allow everything, one a line; or set\nLAPSE_TOKEN", .is_list = true,
     .secret_variable = "LAPSE_TOKEN"},
    {"read-token-file", "PATH", option_parse_files, FIELD(tokens[TOKENS_READ]),
     "tokens that only read; or set LAPSE_READ_TOKEN", .is_list = true,
     .secret_variable = "LAPSE_READ_TOKEN"},
    {"access-file", "PATH", option_parse_files, FIELD(tokens[TOKENS_SCOPED]),
     "JSON: tokens, each with what it allows, and perhaps a\nprefix and queues", .is_list = true},
    {"no-auth", NULL, option_parse_switch, FIELD(no_auth),
     .help = "serve any host name and address with no token"},
    {"cors-origin", "ORIGIN", option_parse_origin, FIELD(cors_origins),
     "a web origin that may call the API, or *", .is_list = true},
    {"tls-cert", "PATH", option_parse_file, FIELD(tls_cert),
     .help = "PEM certificate chain; every listener then speaks TLS"},
    {"tls-key", "PATH", option_parse_file, FIELD(tls_key), .help = "its PEM private key"},
    {"data-dir", "PATH", option_parse_path, FIELD(data_dir),
     .help = "keep a journal there (default: memory only)"},
    {"log-level", "LEVEL", option_parse_choice, FIELD(log_level), "debug, info, warn or error",
     .preset = "info", .choices = log_level_names},
    {"log-format", "FORMAT", option_parse_choice, FIELD(log_format), "text or json",
     .preset = "text", .choices = log_format_names},
    {"health-check", NULL, option_parse_switch, FIELD(health_check),
     "ask a running service for /healthz, and exit 0 or 1", .is_flag_only = true},
    {"help", NULL, option_parse_switch, FIELD(help), "print this and exit", .is_flag_only = true},
    {"version", NULL, option_parse_switch, FIELD(version), "print the version and exit",
     .is_flag_only = true},
};

bool config_refuse(struct config *config, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(config->error, sizeof config->error, format, arguments);
    va_end(arguments);
    for (char *each = config->error; *each; each++)
        if (iscntrl((unsigned char)*each))
            *each = '?';
    return false;
}

// `source` is the flag or the variable that gave the value.
static bool apply(struct config *config, const struct option *option, struct text source,
                  struct text value)
{
    void *field = (char *)config + option->field;
    const char *error = option->parse(option, value, field);
    config->may_work_later = error == address_unresolved;
    // A token that was given in place of its file must not be shown.
    if (error && option->parse == option_parse_files)
        return config_refuse(config, "%.*s: the file is %s", TEXT_SHOWN(source), error);
    if (error)
        return config_refuse(config, "%.*s: \"%.*s\" is %s", TEXT_SHOWN(source), TEXT_SHOWN(value),
                             error);
    uint64_t number = option->least ? *(uint64_t *)field : 0;
    bool is_low = number < option->least;
    if (is_low || (option->most && number > option->most))
        return config_refuse(config, "%.*s: \"%.*s\" is too %s: the %s is %" PRIu64 "%s",
                             TEXT_SHOWN(source), TEXT_SHOWN(value), is_low ? "small" : "large",
                             is_low ? "least" : "most", is_low ? option->least : option->most,
                             option->parse == option_parse_size ? " bytes" : "");
    return true;
}

static const struct option *find_option(struct text flag)
{
    if (text_equals(flag, TEXT("-h")))
        flag = TEXT("--help");
    for (size_t i = 0; i < COUNT_OF(options) && text_starts_with(flag, TEXT("--")); i++)
        if (text_matches(text_skip(flag, 2), text_of(options[i].name)))
            return &options[i];
    return NULL;
}

static bool parse_flags(struct config *config, int argc, char **argv, bool *given)
{
    for (int i = 1; i < argc; i++) {
        struct text value = text_of(argv[i]);
        struct text flag = text_split(&value, '=');
        const struct option *option = find_option(flag);
        if (!option)
            return config_refuse(config, "%.*s: no such option; --help lists them",
                                 TEXT_SHOWN(flag));
        if (!value.data && !option->argument)
            value = TEXT("true");
        if (!value.data && (i + 1 == argc || text_starts_with(text_of(argv[i + 1]), TEXT("--"))))
            return config_refuse(config, "--%s: needs a value (%s)", option->name,
                                 option->argument);
        if (!apply(config, option, flag, value.data ? value : text_of(argv[++i])))
            return false;
        given[option - options] = true;
    }
    return true;
}

// A variable, else the preset. An empty variable counts as unset, except where it holds a token.
static bool parse_variable(struct config *config, const struct option *option)
{
    char name[64];
    snprintf(name, sizeof name, "LAPSE_%s", option->name);
    for (char *each = name; *each; each++)
        *each = (char)(*each == '-' ? '_' : toupper((unsigned char)*each));
    struct text value = text_of(getenv(name));

    const char *secret = option->secret_variable ? getenv(option->secret_variable) : NULL;
    if (secret && value.length)
        return config_refuse(config, "%s: cannot be set beside %s", option->secret_variable, name);
    if (secret) {
        struct config_files *files = (struct config_files *)((char *)config + option->field);
        struct buffer *content = &files->items[files->count++].content;
        buffer_printf(content, "%s", secret);
        return content->length ||
               config_refuse(config, "%s: its value is %s", option->secret_variable,
                             *secret ? "too much for the memory left" : "empty");
    }

    if (value.length == 0)
        value = text_of(option->preset);
    if (!option->is_list)
        return !value.data || apply(config, option, text_of(name), value);
    while (value.data)
        if (!apply(config, option, text_of(name), text_split(&value, ',')))
            return false;
    return true;
}

bool config_parse(struct config *config, int argc, char **argv)
{
    *config = (struct config){0};
    bool given[COUNT_OF(options)] = {0};
    if (!parse_flags(config, argc, argv, given))
        return false;
    for (size_t i = 0; i < COUNT_OF(options) && !config->help && !config->version; i++)
        if (!given[i] && !options[i].is_flag_only && !parse_variable(config, &options[i]))
            return false;
    return true;
}

void config_print_help(FILE *out)
{
    fputs("Usage: lapse [OPTION]...\n"
          "A cache that speaks plain HTTP and keeps time exactly.\n\nOptions:\n",
          out);
    for (const struct option *option = options; option < options + COUNT_OF(options); option++) {
        int column = fprintf(out, "  --%s %s", option->name, option->argument ?: "");
        for (struct text rest = text_of(option->help); rest.data; column = 0) {
            struct text line = text_split(&rest, '\n');
            fprintf(out, "%*s%.*s\n", HELP_INDENT - column, "", TEXT_SHOWN(line));
        }
        if (option->preset)
            fprintf(out, "%*s(default: %s%s)\n", HELP_INDENT, "", option->preset,
                    option->is_list ? "; may be repeated" : "");
        else if (option->is_list)
            fprintf(out, "%*s(may be repeated)\n", HELP_INDENT, "");
    }
    fputs("\nEach setting is also a variable: --max-memory is LAPSE_MAX_MEMORY. The flag wins.\n"
          "In a variable, commas separate repeated values. Sizes are binary (512k, 64m,\n"
          "1.5GiB). Durations are seconds, or have units (250ms, 5m, 1h30m, 7d).\n",
          out);
}

void config_free(struct config *config)
{
    for (struct config_files *files = config->tokens; files < config->tokens + TOKEN_KINDS;
         files++) {
        for (; files->count; files->count--) {
            free((char *)files->items[files->count - 1].path);
            buffer_free(&files->items[files->count - 1].content);
        }
    }
    buffer_free(&config->tls_cert.content);
    buffer_free(&config->tls_key.content);
}
