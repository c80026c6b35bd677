// Stands between the program and the clocks. Time is the number of Unix microseconds in the file
// $CLOCK_FILE, and stands still until a test changes that. To the program, each start is a boot.
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

int __wrap_clock_gettime(clockid_t clock, struct timespec *time);

// The first call comes before there is a second thread.
int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    static const _Atomic int64_t *now_us;
    static int64_t booted_us;
    if (!now_us) {
        int fd = open(getenv("CLOCK_FILE") ?: "", O_RDONLY | O_CLOEXEC);
        now_us = mmap(NULL, sizeof *now_us, PROT_READ, MAP_SHARED, fd, 0);
        if (now_us == MAP_FAILED)
            abort();
        booted_us = *now_us;
    }
    int64_t microseconds = *now_us - (clock == CLOCK_REALTIME ? 0 : booted_us);
    *time = (struct timespec){microseconds / 1000000, microseconds % 1000000 * 1000};
    return 0;
}
