// Prints measurements beside their targets. A miss lets the run go on, so that all are seen.
#pragma once

void figure_note(const char *name, double value);
void figure_at_most(const char *name, double value, double most);
void figure_at_least(const char *name, double value, double least);
void figure_exactly(const char *name, double value, double target);
// For main() to add to its failures.
int figure_misses(void);

double figure_mib(double bytes);
