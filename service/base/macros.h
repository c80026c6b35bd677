#pragma once

#include <stddef.h>
#include <sys/param.h> // howmany and roundup

// Unlike the C library's, these read each argument once, which matters for an atomic.
#undef MIN
#undef MAX
#define MIN(a, b) PICK(a, <, b, __COUNTER__)
#define MAX(a, b) PICK(a, >, b, __COUNTER__)
#define PICK(a, order, b, unique) PICK_NAMED(a, order, b, unique)
#define PICK_NAMED(a, order, b, unique)                                                            \
    ({                                                                                             \
        __typeof__(0 + (a) + (b)) a_##unique = (a), b_##unique = (b);                              \
        a_##unique order b_##unique ? a_##unique : b_##unique;                                     \
    })

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

// What one thread writes often gets a line of its own, so that the others' reads stay cached.
#define CACHE_LINE 64

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
