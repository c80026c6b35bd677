// Memory and files that last until the test ends or, off the main thread, until the thread does.
#pragma once

#include <stddef.h>

// Zeroed, with room for a NUL after `size` bytes.
void *scratch_alloc(size_t size);
// Calls `release(thing)` when the scratch is cleared, newest first. Returns `thing`.
void *scratch_keep(void *thing, void (*release)(void *));
// Releases all that this thread holds, servers' handles excepted. For loops over large replies.
void scratch_clear(void);

char *text(const char *format, ...) __attribute__((format(printf, 1, 2)));
char *text_repeat(const char *piece, size_t times);
// The whole file with a NUL after it, or NULL if it cannot be opened. `size` may be NULL.
char *text_of_file(const char *path, size_t *size);

// A new private directory, removed with its contents.
const char *scratch_directory(void);
// The path of a new private file that holds `contents`.
const char *scratch_file(const char *contents);
// Gives that file new contents in one step.
void scratch_replace(const char *path, const char *contents);
