/* A first look at frozen processes, which changes nothing and refuses nothing. */
#pragma once

#include "proc/fd/table.h"

/* Brings each layout up to date, and lists the descriptors into an empty table. */
int processes_survey(struct processes *processes, const stream_list *streams,
                     struct fd_table *table);
/* Visits the paths of the files that can change with no event: those open or mapped for writing. */
void survey_writable_files(const struct processes *processes, const struct fd_table *table,
                           void (*visit)(void *context, const char *path), void *context);
