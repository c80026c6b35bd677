// The data directory. The cache is the newest snapshot, then the logs from its generation on.
// Generation 1 has no snapshot. A function here that fails sets errno.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum file_kind {
    FILE_SNAPSHOT,
    FILE_LOG,
};

struct file_id {
    enum file_kind kind;
    uint64_t generation;
};

struct file_name {
    char text[32];
};

struct file_name file_name(struct file_id id);
// Writes the header, which says how much of the file is on the disk for certain.
bool file_write_header(int fd, uint64_t generation, uint64_t synced);

// Creates it if need be, and locks it: EWOULDBLOCK when another process has. Returns a descriptor.
int directory_open(const char *path);
// The newest generation of each kind of file, or 0.
bool directory_list(int directory, uint64_t newest[2]);
// Removes the draft, and the files of all generations but these.
bool directory_keep(int directory, uint64_t first, uint64_t last);
// Opens the oldest file of a generation below `before`, and removes its name. -1 if there is none.
int directory_detach_oldest(int directory, uint64_t before);
uint64_t directory_free_bytes(int directory);

// A file is written as the draft, and gets its name only once it is on the disk.
int directory_create_draft(int directory);
bool directory_publish_draft(int directory, int fd, struct file_id id);
void directory_discard_draft(int directory);
