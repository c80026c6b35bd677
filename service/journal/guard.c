#include "service/journal/guard.h"

#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <stddef.h>

static _Thread_local sigjmp_buf *volatile way_out;

static void on_bus_error(int signal_number)
{
    if (way_out)
        siglongjmp(*way_out, 1);
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

void guard_install(void)
{
    // With SA_NODEFER there is no signal mask to restore, so guard_run makes no system call.
    sigaction(SIGBUS, &(struct sigaction){.sa_handler = on_bus_error, .sa_flags = SA_NODEFER},
              NULL);
    signal(SIGXFSZ, SIG_IGN);
}

bool guard_run(void (*access)(void *context), void *context)
{
    sigjmp_buf here;
    if (sigsetjmp(here, 0)) {
        way_out = NULL;
        errno = EIO;
        return false;
    }
    way_out = &here;
    access(context);
    way_out = NULL;
    return true;
}
