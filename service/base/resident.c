#include "service/base/resident.h"

#include <fcntl.h>
#include <unistd.h>

#include "service/base/macros.h"
#include "service/base/units.h"

// Kept open, since it is also read when descriptors have run out.
static int statm = -1;

__attribute__((constructor)) static void open_statm(void)
{
    statm = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
}

size_t resident_bytes(void)
{
    char line[128];
    ssize_t length = pread(statm, line, sizeof line, 0);
    struct text fields = {line, (size_t)MAX(length, 0)};
    text_split(&fields, ' ');
    uint64_t pages;
    return units_parse_unsigned(text_split(&fields, ' '), &pages) ? pages * (size_t)getpagesize()
                                                                  : 0;
}
