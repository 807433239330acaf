/* The archive that a verb writes where its option -o says. */
#pragma once

#include "cli/verbs.h"

typedef int output_writer(const struct invocation *call, int fd, void *context);

/* Returns 1 for a file, and 0 for the standard output. */
int write_output(const struct invocation *call, output_writer *writer, void *context);
