/* Works out who must fork whom for a tree of processes to have its saved sessions.
 *
 * A process gets its session from the one that forks it, and can only leave it for a new one of its
 * own. So a child that is not in its parent's session was either forked before the parent called
 * setsid, or forked by another and adopted when that one ended. */
#pragma once

#include "proc/image.h"

#define FROM_INIT SIZE_MAX

struct descent {
    enum { FORKED, FORKED_BEFORE_SETSID, ADOPTED } how;
    pid_t session; /* that it must be forked in; 0 for a leader that can start in any */
    /* An index, or FROM_INIT. For an adopted one it is the leader of that session, or if that is
     * gone the parent of its stand-in. */
    size_t source;
};

/* Fills in one for each process. Fails, by name, for a tree that cannot be made so. */
int ancestry_plan(const struct image *image, struct descent *descents);
