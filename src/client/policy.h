/* Makes the policy that a keeper gets from the user's, a named file, the defaults, and the file
 * that comes with a workspace, which can only tighten. */
#pragma once

#include <jansson.h>

#define WORKSPACE_POLICY ".deltabox.json"

/* `given` is JSON text. Any of the three may be NULL. */
int policy_build(const char *given, const char *config, const char *workspace, json_t **policy);
/* By the policy file of a directory, if it has one that is not `config`. */
int policy_tighten_by(json_t *policy, const char *config, const char *dir);
/* The list of that key, which is added if it is missing. */
json_t *policy_list(json_t *policy, const char *key);
/* What the user gave alone, with nothing of the host or of a workspace added. */
int policy_as_given(const char *given, const char *config, json_t **policy);
