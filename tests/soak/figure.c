#include "tests/soak/figure.h"

#include <math.h>
#include <stdbool.h>
#include <stdio.h>

static int misses;

static int decimals(double value)
{
    return value == floor(value) ? 0 : 1;
}

static void print(const char *name, double value)
{
    printf("  %-52s %12.*f", name, decimals(value), value);
}

static void judge(const char *name, double value, const char *relation, double target, bool is_met)
{
    print(name, value);
    printf("  %s %.*f%s\n", relation, decimals(target), target, is_met ? "" : "  MISSED");
    fflush(stdout);
    misses += !is_met;
}

void figure_note(const char *name, double value)
{
    print(name, value);
    putchar('\n');
    fflush(stdout);
}

void figure_at_most(const char *name, double value, double most)
{
    judge(name, value, "at most", most, value <= most);
}

void figure_at_least(const char *name, double value, double least)
{
    judge(name, value, "at least", least, value >= least);
}

void figure_exactly(const char *name, double value, double target)
{
    judge(name, value, "exactly", target, value == target);
}

int figure_misses(void)
{
    return misses;
}

double figure_mib(double bytes)
{
    return bytes / (1024 * 1024);
}
