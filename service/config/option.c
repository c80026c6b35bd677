#include "service/config/option.h"

#include "service/base/units.h"
#include "service/config/config.h"

const char *option_parse_count(const struct option *option, struct text value, void *field)
{
    (void)option;
    return units_parse_unsigned(value, field) ? NULL : "not a whole number";
}

const char *option_parse_size(const struct option *option, struct text value, void *field)
{
    (void)option;
    return units_parse_size(value, field);
}

const char *option_parse_duration(const struct option *option, struct text value, void *field)
{
    (void)option;
    return units_parse_duration(value, field);
}

const char *option_parse_timeout(const struct option *option, struct text value, void *field)
{
    const char *error = option_parse_duration(option, value, field);
    return error || *(uint64_t *)field == 0 ? "not a duration above 0, such as 75s" : NULL;
}

const char *option_parse_fraction(const struct option *option, struct text value, void *field)
{
    (void)option;
    return units_parse_fraction(value, field);
}

const char *option_parse_switch(const struct option *option, struct text value, void *field)
{
    (void)option;
    return units_parse_boolean(value, field) ? NULL : "not true or false";
}

const char *option_parse_choice(const struct option *option, struct text value, void *field)
{
    for (uint64_t i = 0; option->choices[i]; i++) {
        if (text_matches(text_trim(value), text_of(option->choices[i]))) {
            *(uint64_t *)field = i;
            return NULL;
        }
    }
    return "not one of the choices that --help lists";
}

const char *option_parse_address(const struct option *option, struct text value, void *field)
{
    (void)option;
    return address_parse(value, field);
}

const char *option_parse_origin(const struct option *option, struct text value, void *field)
{
    (void)option;
    struct origins *origins = field;
    value = text_trim(value);
    if (value.length && value.data[value.length - 1] == '/')
        value.length--;
    const char *host = memmem(value.data, value.length, "://", 3);
    struct text rest = host ? text_skip(value, (size_t)(host - value.data) + 3) : value;
    bool is_origin = host && rest.length && !memchr(rest.data, '/', rest.length) &&
                     !memchr(rest.data, '*', rest.length);
    if (!is_origin && !text_equals(value, TEXT("*")))
        return "not an origin: give a scheme and a host, such as https://app.example, or *";
    if (origins->count == CONFIG_ORIGINS_MAX)
        return "one origin too many: the limit is 32";
    origins->items[origins->count++] = value;
    return NULL;
}

const char *option_parse_path(const struct option *option, struct text value, void *field)
{
    (void)option;
    *(const char **)field = value.data;
    return value.length ? NULL : "empty";
}

const char *option_parse_file(const struct option *option, struct text path, void *field)
{
    (void)option;
    struct config_file *file = field;
    file->path = path.data;
    return config_file_read(file);
}

const char *option_parse_files(const struct option *option, struct text path, void *field)
{
    (void)option;
    struct config_files *files = field;
    if (files->count == CONFIG_FILES_MAX)
        return "one too many: the limit is 8";
    struct config_file *file = &files->items[files->count++];
    file->path = strndup(path.data, path.length);
    return file->path ? config_file_read(file) : "too much for the memory left";
}
