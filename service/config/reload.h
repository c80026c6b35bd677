// Reads files again when they change, on a thread of its own.
//
// It compares their contents, since times and inodes say little about a file that is replaced
// through a symbolic link, as a Kubernetes secret is.
#pragma once

#include "service/config/file.h"

#define RELOAD_FILES_MAX 24

struct reloader;

// Files that only make sense together.
struct reload_group {
    const char *name;                                  // for the log: "the TLS certificate and key"
    const struct config_file *files[RELOAD_FILES_MAX]; // as read at the start; NULL for none
    // Puts new contents in force, which come in the same order and last as long as the call. Or it
    // changes nothing and says why. Calls never overlap.
    const char *(*apply)(void *context, const struct text *contents);
    void *context;
};

// The groups are copied, and those with no path passed over. NULL, with errno set, if it fails.
struct reloader *reloader_start(const struct reload_group *groups, size_t count);
// Has it read them all now, and take them as they are. Any thread may call this.
void reloader_hurry(struct reloader *reloader);
// Waits for a reload in progress. NULL is fine.
void reloader_stop(struct reloader *reloader);
