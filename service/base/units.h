// Numbers, durations and sizes as people write them. Spaces around them are ignored.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "service/base/text.h"

// Ten years, leap days included.
#define DURATION_MAX_MS (3653ULL * 24 * 60 * 60 * 1000)
#define FRACTION_ONE 1000000000ULL
// Room for what any units_format function writes.
#define UNITS_TEXT_MAX 32

// These return NULL, or a phrase that completes "... is": why the text was refused.
const char *units_parse_duration(struct text text, uint64_t *milliseconds); // 60, 0.5, 1h30m
const char *units_parse_date(struct text text, int64_t *unix_ms);           // RFC 3339, or seconds
const char *units_parse_size(struct text text, uint64_t *bytes);            // 64m, 1.5GiB
const char *units_parse_fraction(struct text text, uint64_t *billionths);   // from 0 to below 1
// The same for a number of seconds that JSON has given.
const char *units_duration_of(double seconds, uint64_t *milliseconds);
const char *units_date_of(double unix_seconds, int64_t *unix_ms);

bool units_parse_unsigned(struct text text, uint64_t *number);
bool units_parse_signed(struct text text, int64_t *number);
bool units_parse_boolean(struct text text, bool *truth);
// Exactly the 16 digits that units_format_hex writes.
bool units_parse_hex(struct text text, uint64_t *number);

// These write no NUL, and return the length.
size_t units_format_unsigned(char *out, uint64_t number);
size_t units_format_signed(char *out, int64_t number);
size_t units_format_seconds(char *out, uint64_t milliseconds); // 1500 is 1.500
size_t units_format_hex(char *out, uint64_t number);
size_t units_format_date(char *out, uint64_t unix_ms); // 2027-01-04T12:00:00.000Z
