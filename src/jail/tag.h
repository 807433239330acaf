/* Each command has a tag, by which all its descendants can be found without a cgroup. The tag rides
 * on RLIMIT_LOCKS, above TAG_BASE. Linux ignores that limit, and passes it through fork, setsid and
 * exec. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define TAG_BASE ((uint64_t)1 << 40)
/* The bit in the tags of pinned commands. */
#define TAG_PINNED ((uint64_t)1 << 39)
enum { ALL_UNPINNED = -1 }; /* in place of a tag */

bool limit_is_pinned(uint64_t limit);
bool jail_is_pinned(pid_t host_pid);
