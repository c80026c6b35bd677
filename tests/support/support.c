#include "tests/support/support.h"

#include <curl/curl.h>
#include <signal.h>

// Runs before main, so that a test program needs no set-up call and no thread races to do it.
__attribute__((constructor)) static void support_setup(void)
{
    signal(SIGPIPE, SIG_IGN);
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

int support_teardown(void **state UNUSED)
{
    // First, since a stopping server gives open connections time for one last request.
    http_disconnect();
    http2_forget_all();
    bool clean = server_stop_all();
    scratch_clear();
    return clean ? 0 : -1;
}
