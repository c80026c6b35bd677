// The signals that operators send. They are blocked in every thread and taken by the main one,
// which also works for PID 1, where the kernel would discard a signal that has no handler.
#pragma once

#include <stdbool.h>

// Call first of all. From then on only SIGTERM and SIGINT end the process.
void signals_disarm(void);
// Call before any other thread starts. From then on those two wait for signals_await_stop.
void signals_hold_stop(void);
bool signals_stop_is_pending(void);
// Returns on SIGTERM or SIGINT. Until then it calls `reload` on each SIGHUP. It logs each signal.
void signals_await_stop(void (*reload)(void *context), void *context);
