#include "base/progress.h"

#include "base/io.h"

void (*progress_hook)(const struct progress *progress);

void progress_step(struct progress *progress)
{
    if (!progress || !progress_hook)
        return;
    int64_t now = monotonic_ns();
    if (progress->done++ && now < progress->next_report)
        return;
    if (progress->done > 1)
        progress_hook(progress);
    progress->next_report = now + 100000000;
}
