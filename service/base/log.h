// One line on stderr for each message. Bytes outside printable ASCII are escaped, so text from a
// client cannot forge a line. Never pass a token or a value.
#pragma once

#include <stdbool.h>

#include "service/base/macros.h"

enum log_level {
    LOG_DEBUG,
    LOG_INFO,
    LOG_WARN,
    LOG_ERROR,
};

enum log_format {
    LOG_TEXT,
    LOG_JSON,
};

// In the order of the enums, each ending with NULL.
extern const char *const log_level_names[];
extern const char *const log_format_names[];

// Call before any other thread starts.
void log_configure(enum log_level level, enum log_format format);
bool log_is_enabled(enum log_level level);
// Gives the writing to a thread. From then on a line that finds no room is dropped, and counted in
// a later one. False, with errno set, if it cannot.
bool log_start(void);
// Gives that thread a moment to finish.
void log_finish(void);
void log_write(enum log_level level, const char *format, ...) PRINTF_LIKE(2);
