/* Runs a command on the user's terminal, by way of one of the sandbox's. */
#pragma once

#include <deltabox.h>

/* The user's size, or 24 by 80. */
void console_size(struct deltabox_command *command);
/* Like deltabox_exec. */
int console_exec(deltabox *sandbox, const struct deltabox_command *command,
                 const struct deltabox_io *io, struct deltabox_result *result);
/* An output handler that writes to our own streams. */
int console_print(void *context, int stream, const void *data, size_t size);
