/* A sandbox's labels: a JSON object of texts, by which its users find it again. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

enum { LABELS_MAX = 1024, LABEL_BYTES_MAX = 256 << 10 };

/* A value of null is let through: in a change it removes its label, and in a filter it matches any
 * value. */
int labels_check(const json_t *labels);
/* Sets and removes labels. */
void labels_update(json_t *labels, const json_t *change);
/* Whether it has all that are wanted. Either may be NULL. */
bool labels_match(const json_t *labels, const json_t *wanted);
