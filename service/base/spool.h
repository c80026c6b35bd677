// Standard error behind a bounded queue and a thread of its own, so that a reader who has stopped
// holds up nobody. Any thread may call these.
#pragma once

#include <stdbool.h>

#include "service/base/text.h"

// Until this has succeeded, lines are written by the caller. False, with errno set, if it cannot.
bool spool_start(void);
// False if there is no room. Some is kept for lines that are important.
bool spool_add(struct text line, bool is_important);
// Waits until all that has been added is written, but only for a moment.
void spool_drain(void);
