#include "base/fault.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"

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

int fault_error(const char *name)
{
    const char *path = getenv("DELTABOX_ERRORS");
    auto_vec buffer text = {0};
    char *line = path && read_file(AT_FDCWD, path, &text) == 0 ? strstr(text.at, name) : NULL;
    if (!line)
        return 0;
    if (line[strlen(name)] == ':') {
        *line = '#';
        write_file(AT_FDCWD, path, text.at);
    }
    return fail(-EIO, "an error was injected at %s", name);
}

void fault_wait(const char *name)
{
    while (fault_error(name) < 0)
        usleep(1000);
}
