// Shorthands for a server with a data directory, and for the files in it.
#pragma once

#include "tests/support/support.h"

#define FIRST_LOG "0000000001.journal"

#define store_start(directory, ...) server_start("--data-dir", directory __VA_OPT__(, ) __VA_ARGS__)

bool store_is_writable(const struct server *server);
// Overwrites a key with large values until one more compaction has ended, then deletes the key.
void store_compact(const struct server *server);
// Brings on a compaction that no write hurries, and waits for its end.
void store_compact_calmly(const struct server *server);
// The sizes of the files, added up.
size_t store_bytes(const char *directory);
// A copy, made as the manual says.
const char *store_back_up(const char *directory);
void store_write(const char *path, const void *bytes, size_t size);
// The start fails with `message`, and leaves every file as it was.
#define store_assert_refused(directory, message, ...)                                              \
    store_check_refused(directory, message,                                                        \
                        WORDS("--data-dir", directory __VA_OPT__(, ) __VA_ARGS__))
void store_check_refused(const char *directory, const char *message, const char *const *words);
