/* Serves the system calls that the seccomp filter reports; see jail/calls.h. Rootless, that is what
 * makes the rename of any directory, and a link to any file, work. */
#pragma once

#include "engine/sandbox.h"

/* Takes one report from a readable listener of the jail. */
void sandbox_serve_call(struct sandbox *sandbox, int listener);
