// The data directory. A function here that fails sets errno.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum file_kind {
    FILE_SEGMENT,
    FILE_SNAPSHOT, // version 1: comes before the segment of the same number
    FILE_SPARE,    // space for a segment to come
    FILE_KINDS,
};

struct file_id {
    enum file_kind kind;
    uint64_t number;
};

struct file_name {
    char text[40];
};

struct file_name file_name(struct file_id id);

// Creates it if need be, and locks it: EWOULDBLOCK when another process has. Returns a descriptor.
int directory_open(const char *path);
// The lowest and the highest number of each kind of file, or 0.
bool directory_list(int directory, uint64_t lowest[FILE_KINDS], uint64_t highest[FILE_KINDS]);
// Removes every spare, and all other files of Lapse's but those with these numbers.
bool directory_keep(int directory, uint64_t first, uint64_t last);
uint64_t directory_free_bytes(int directory);

// For reading.
int directory_open_file(int directory, struct file_id id);
// Adds what the file took to `*bytes`. One that is not there is fine.
bool directory_remove(int directory, struct file_id id, uint64_t *bytes);
