/* A review in a few lines, for a person. All of its text is from a sandbox, and is escaped. */
#pragma once

#include <stdio.h>

#include "review/report.h"

enum { ROWS_SHOWN = 20 };

/* From the JSON of a status. */
void print_status(FILE *to, const json_t *status);
/* What a commit, an undo or a sync wrote, on stdout, and what it left, on stderr. With `whole` no
 * list is cut short. */
void print_written(const struct review *review, const char *verb, bool whole);
void print_left(const struct review *review, bool whole);
