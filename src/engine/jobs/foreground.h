/* The processes of the command that a REPL runs. There is no terminal to say which those are. So
 * they are the REPL's descendants, less those of the children that it had before the command. */
#pragma once

#include <sys/types.h>

#include "base/scope.h"

struct foreground {
    VEC(pid_t) earlier;
    fd_list signalled; /* their directories in /proc, which serve as pidfds */
};

/* `proc` is the sandbox's /proc, and pids are those inside. */
void foreground_begin(struct foreground *foreground, int proc, pid_t repl);
/* That includes the processes of an earlier call, which may have lost their parents since. */
void foreground_signal(struct foreground *foreground, int proc, pid_t repl, int signal);
void foreground_tell_repl(int proc, pid_t repl, int signal);
void foreground_free(struct foreground *foreground);
