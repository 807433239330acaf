/* Starting a command, for every way of running one. */
#pragma once

#include "client/handle.h"

struct started {
    int pid, exec_error;
    struct message reply; /* with the pipes, for an attached command */
};

int check_settings(const char *const *settings);
int check_timeout(double timeout);
/* Returns the connection that the command was started on. */
int command_start(deltabox *sandbox, const struct deltabox_command *command, const char *mode,
                  struct started *started);
/* Calls `io->output`. */
int output_pass_on(const struct deltabox_io *io, int stream, const void *data, size_t size);
/* Fails for a program that is missing with -ELIBACC, and for one that cannot run with -ENOEXEC. */
int command_check(const struct deltabox_command *command, const struct started *started);
/* Writes to a pipe whose reader may have gone, without raising SIGPIPE. */
ssize_t write_quietly(int fd, const void *data, size_t size);
/* Gives a notice for each of the first rows, with what would allow it. */
void tell_refusals(const json_t *rows);
