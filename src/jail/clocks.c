#include "jail/clocks.h"

#include <sched.h>
#include <time.h>

#include "base/io.h"

#define OFFSETS "/proc/self/timens_offsets"

static int64_t seconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + 1;
}

struct clocks clocks_now(void)
{
    return (struct clocks){seconds(CLOCK_MONOTONIC), seconds(CLOCK_BOOTTIME)};
}

/* Offsets count from the host's clocks, and a new namespace starts with those of the old. */
static long long offset_for(const char *offsets, const char *name, int64_t now, int64_t least)
{
    const char *line = strstr(offsets, name);
    return (line ? strtoll(line + strlen(name), NULL, 10) : 0) +
           (least > now ? least - now + 1 : 0);
}

int clocks_reach(struct clocks least)
{
    struct clocks now = clocks_now();
    if (now.monotonic >= least.monotonic && now.boot >= least.boot)
        return 0;
    if (least.monotonic > INT32_MAX || least.boot > INT32_MAX)
        return fail(-EBADMSG, "its clocks are out of range");
    auto_vec buffer offsets = {0};
    if (unshare(CLONE_NEWTIME) < 0)
        return fail_errno("make a time namespace");
    TRY(read_file(AT_FDCWD, OFFSETS, &offsets));
    TRY(write_file(AT_FDCWD, OFFSETS,
                   SHORT_TEXT("monotonic %lld 0\nboottime %lld 0\n",
                              offset_for(offsets.at, "monotonic", now.monotonic, least.monotonic),
                              offset_for(offsets.at, "boottime", now.boot, least.boot))));
    auto_fd int fd = open_at(AT_FDCWD, "/proc/self/ns/time_for_children", O_RDONLY);
    return fd < 0 || setns(fd, CLONE_NEWTIME) < 0 ? fail_errno("enter a time namespace") : 1;
}
