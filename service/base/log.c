#include "service/base/log.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

#include "service/base/clock.h"
#include "service/base/spool.h"

#define MESSAGE_MAX 1024
#define ESCAPE_MAX 5 // \\xNN

const char *const log_level_names[] = {"debug", "info", "warn", "error", NULL};
const char *const log_format_names[] = {"text", "json", NULL};

static enum log_level lowest_level = LOG_INFO;
static enum log_format line_format = LOG_TEXT;
static _Atomic size_t dropped_lines;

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

static bool add_line(enum log_level level, const char *message)
{
    char escaped[MESSAGE_MAX * ESCAPE_MAX], line[sizeof escaped + 128], date[32];
    escape(message, escaped);
    uint64_t now_ms = clock_wall_us() / 1000;
    time_t seconds = (time_t)(now_ms / 1000);
    struct tm utc;
    strftime(date, sizeof date, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &utc));
    snprintf(line, sizeof line,
             line_format == LOG_JSON
                 ? "{\"time\":\"%s.%03uZ\",\"level\":\"%s\",\"message\":\"%s\"}\n"
                 : "%s.%03uZ %s %s\n",
             date, (unsigned)(now_ms % 1000), log_level_names[level], escaped);
    return spool_add(text_of(line), level > LOG_DEBUG);
}

static void report_dropped_lines(void)
{
    size_t count = dropped_lines ? atomic_exchange(&dropped_lines, 0) : 0;
    if (!count)
        return;
    char message[MESSAGE_MAX];
    snprintf(message, sizeof message, "%zu log lines were dropped, as nothing was reading them",
             count);
    if (!add_line(LOG_WARN, message))
        dropped_lines += count;
}

void log_write(enum log_level level, const char *format, ...)
{
    if (!log_is_enabled(level))
        return;
    char message[MESSAGE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (add_line(level, message))
        report_dropped_lines();
    else
        dropped_lines++;
}

bool log_start(void)
{
    return spool_start();
}

void log_finish(void)
{
    report_dropped_lines();
    spool_drain();
}
