#include "service/base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "service/base/clock.h"

#define MESSAGE_MAX 1024
#define ESCAPE_MAX 5 // \\xNN

const char *const log_level_names[] = {"debug", "info", "warn", "error", NULL};
const char *const log_format_names[] = {"text", "json", NULL};

static enum log_level lowest_level = LOG_INFO;
static enum log_format line_format = LOG_TEXT;

void log_configure(enum log_level level, enum log_format format)
{
    lowest_level = level;
    line_format = format;
}

bool log_is_enabled(enum log_level level)
{
    return level >= lowest_level;
}

// In JSON the result is the same text, as a JSON string's content.
static void escape(const char *message, char *out)
{
    bool json = line_format == LOG_JSON;
    for (const unsigned char *byte = (const unsigned char *)message; *byte; byte++) {
        bool plain = *byte >= ' ' && *byte <= '~' && *byte != '\\';
        if (json && (!plain || *byte == '"'))
            *out++ = '\\';
        if (plain)
            *out++ = (char)*byte;
        else
            out += snprintf(out, ESCAPE_MAX, "\\x%02x", *byte);
    }
    *out = '\0';
}

void log_write(enum log_level level, const char *format, ...)
{
    if (!log_is_enabled(level))
        return;
    char message[MESSAGE_MAX], escaped[MESSAGE_MAX * ESCAPE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    escape(message, escaped);

    uint64_t now_ms = clock_wall_us() / 1000;
    time_t seconds = (time_t)(now_ms / 1000);
    struct tm utc;
    char date[32];
    strftime(date, sizeof date, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &utc));
    fprintf(stderr,
            line_format == LOG_JSON
                ? "{\"time\":\"%s.%03uZ\",\"level\":\"%s\",\"message\":\"%s\"}\n"
                : "%s.%03uZ %s %s\n",
            date, (unsigned)(now_ms % 1000), log_level_names[level], escaped);
}
