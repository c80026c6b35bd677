// cmocka, and a check with a message of its own. It needs no HTTP, so the core's tests use it too.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "service/base/macros.h"

#define UNUSED __attribute__((unused))
#define HERE __FILE__, __LINE__
#define CHECK(condition, ...) ((condition) ? (void)0 : check_failed(HERE, __VA_ARGS__))

_Noreturn void check_failed(const char *file, int line, const char *format, ...) PRINTF_LIKE(3);
