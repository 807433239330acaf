/* Reading the fields of a JSON object, and amounts as people write them. */
#pragma once

#include <jansson.h>

#include "base/scope.h"

/* "" and 0 for a key that is not set. */
const char *field_text(const json_t *object, const char *key);
double field_number(const json_t *object, const char *key);
bool field_flag(const json_t *object, const char *key);
bool field_lists_any(const json_t *object, const char *key);
/* Appends copies. */
void field_list(const json_t *object, const char *key, string_list *list);

/* "500M" and "30s", each with an error that shows the form. */
int parse_size(const char *text, size_t *bytes);
int parse_duration(const char *text, double *seconds);
