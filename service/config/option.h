// One row of the options table, and the parsers that a row can name.
#pragma once

#include <stdint.h>

#include "service/base/text.h"

struct option;

// Returns NULL, or a phrase that completes "... is". Only a list's values lack a NUL after them.
typedef const char *option_parser(const struct option *option, struct text value, void *field);

struct option {
    const char *name;
    const char *argument; // NULL for a switch
    option_parser *parse;
    size_t field;
    const char *help;
    const char *preset;         // the default, as a user would write it
    uint64_t least, most;       // for a number; `most` is 0 for no bound
    const char *const *choices; // for a choice
    bool is_list, is_flag_only;
    const char *secret_variable; // holds the secret itself, where the option names a file
};

option_parser option_parse_count, option_parse_size, option_parse_duration, option_parse_timeout,
    option_parse_fraction, option_parse_switch, option_parse_choice, option_parse_address,
    option_parse_origin, option_parse_path, option_parse_file, option_parse_files;
