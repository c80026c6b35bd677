#include "service/base/signals.h"

#include <signal.h>

#include "service/base/log.h"

enum meaning {
    STOP = 1,
    RELOAD = 2,
    NOTHING = 4, // other servers reopen their logs on these, or show what they are doing
};

static const struct {
    const char *name;
    int number;
    enum meaning meaning;
} known[] = {
    {"SIGTERM", SIGTERM, STOP},    {"SIGINT", SIGINT, STOP},      {"SIGHUP", SIGHUP, RELOAD},
    {"SIGUSR1", SIGUSR1, NOTHING}, {"SIGUSR2", SIGUSR2, NOTHING}, {"SIGQUIT", SIGQUIT, NOTHING},
    {"SIGALRM", SIGALRM, NOTHING},
};

static sigset_t those_that_mean(unsigned meanings)
{
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (known[i].meaning & meanings)
            sigaddset(&set, known[i].number);
    return set;
}

static void block(unsigned meanings)
{
    sigset_t set = those_that_mean(meanings);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
}

// A write to a closed socket or past the limit on a file's size then fails as any other does.
void signals_disarm(void)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    block(RELOAD | NOTHING);
}

void signals_hold_stop(void)
{
    block(STOP);
}

bool signals_stop_is_pending(void)
{
    sigset_t pending;
    sigpending(&pending);
    return sigismember(&pending, SIGTERM) || sigismember(&pending, SIGINT);
}

void signals_await_stop(void (*reload)(void *context), void *context)
{
    sigset_t all = those_that_mean(STOP | RELOAD | NOTHING);
    for (int number; sigwait(&all, &number) == 0;) {
        size_t i = 0;
        while (known[i].number != number)
            i++;
        switch (known[i].meaning) {
        case STOP:
            log_write(LOG_INFO, "stopping on %s", known[i].name);
            return;
        case RELOAD:
            log_write(LOG_INFO, "reloading on %s", known[i].name);
            reload(context);
            break;
        case NOTHING:
            log_write(LOG_INFO, "ignoring %s: SIGHUP reloads, and SIGTERM stops", known[i].name);
            break;
        }
    }
}
