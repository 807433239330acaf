/* What other verbs show of the lists for people. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* One line for a row of the log: its id, time of day and label. */
void print_checkpoint_briefly(FILE *to, const json_t *checkpoint);
