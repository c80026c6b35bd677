#pragma once

// Runs `work(0..count-1, shared)` on `count` threads that start together, and waits for them all.
// Each has its own connection and scratch memory. `work` must not assert.
void threads_race(int count, void (*work)(int index, void *shared), void *shared);
