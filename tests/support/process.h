// Child processes. They die with the thread that started them, so start them on the main thread.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

// A command line, as in a shell: leading NAME=value words go to the environment.
#define WORDS(...) ((const char *const[]){__VA_ARGS__ __VA_OPT__(, ) NULL})

struct process {
    pid_t pid;
    bool ended;
    int status; // Once ended: the exit status, or 128 plus the signal.
    int output; // A file that takes both stdout and stderr.
};

struct outcome {
    int status;
    const char *output;
};

// The child inherits no LAPSE_* variable. `prepare`, if given, runs in it just before the exec.
struct process process_start(const char *const *words, void (*prepare)(void));
bool process_ended(struct process *process);
// Returns its status. One that outlasts PATIENCE_MS is killed.
int process_wait(struct process *process);
// All that it has printed so far.
const char *process_output(const struct process *process);

// Runs a command to its end: run("ab", "-k", url).
#define run(...) process_run(WORDS(__VA_ARGS__))
struct outcome process_run(const char *const *words);
// How many of the words are NAME=value settings.
int process_settings(const char *const *words);
