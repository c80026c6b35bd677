// The tokens that are in force, and what each allows. Once sealed it never changes, so any thread
// may read it.
#pragma once

#include "api/json/arena.h"
#include "service/config/config.h"

// What a route needs. From ACCESS_METRICS on, it is also what a token allows, and each level
// includes those before it.
enum access {
    ACCESS_PROBE,  // for anyone, under any host name
    ACCESS_PUBLIC, // needs no token
    ACCESS_METRICS,
    ACCESS_READ,
    ACCESS_WRITE,
    ACCESS_ADMIN,
    ACCESS_LEVELS,
};

// As the access file spells them, from ACCESS_METRICS on.
extern const struct text access_names[ACCESS_LEVELS];

struct rights {
    struct text name; // empty for none
    enum access allows;
    struct text prefix; // empty for every key
    bool lists_queues;  // else it may name any
    const struct text *queues;
    size_t queue_count;
};

// All zeroes is an empty one.
struct keyring {
    struct json_arena arena;     // holds all the texts
    struct buffer tokens, homes; // sorted arrays: see keyring.c
    uint64_t seed;
};

// The texts and the list lie in the keyring's arena. `origin` says where the token was found.
void keyring_add(struct keyring *keyring, struct text token, const struct rights *rights,
                 const char *origin);
// False, with the reason, if its tokens contradict each other or memory ran out.
bool keyring_seal(struct keyring *keyring, char error[CONFIG_ERROR_MAX]);
void keyring_free(struct keyring *keyring);

// NULL for a token that it lacks. The time that it takes says nothing about those that it has.
const struct rights *keyring_find(const struct keyring *keyring, struct text token);
// A queue that is listed beside a prefix is that prefix's alone, and so are its dead letters.
// Returns the prefix, which is empty for any other queue.
struct text keyring_home_of_queue(const struct keyring *keyring, struct text queue);
// Listing a queue covers its dead letters too.
bool rights_cover_queue(const struct rights *rights, struct text queue);
