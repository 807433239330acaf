/* How far a long operation has come. Whoever can show that sets the hook. */
#pragma once

#include <stdint.h>

struct progress {
    const char *what;
    uint64_t done, total;
    int64_t next_report;
};

extern void (*progress_hook)(const struct progress *progress);

/* Reports ten times a second, and not at all for what ends quickly. `progress` may be NULL. */
void progress_step(struct progress *progress);
