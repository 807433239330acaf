#include "base/fault.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void fault_point(const char *name)
{
    static long visits;
    const char *wanted = getenv("DELTABOX_FAULT");
    size_t length = strlen(name);
    if (wanted && strncmp(wanted, name, length) == 0 && wanted[length] == ':' &&
        ++visits == strtol(wanted + length + 1, NULL, 10)) {
        dprintf(STDERR_FILENO, "killed at %s\n", name);
        raise(SIGKILL);
    }
}
