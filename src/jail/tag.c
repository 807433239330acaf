#include "jail/tag.h"

#include <stddef.h>
#include <sys/resource.h>

bool limit_is_pinned(uint64_t limit)
{
    return limit / TAG_PINNED == TAG_BASE / TAG_PINNED + 1;
}

bool jail_is_pinned(pid_t host_pid)
{
    struct rlimit limit;
    return prlimit(host_pid, RLIMIT_LOCKS, NULL, &limit) == 0 && limit_is_pinned(limit.rlim_cur);
}
