/* Makes the policy that a keeper gets from the user's, a named file, the defaults, and the file
 * that comes with a workspace, which can only tighten. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#define WORKSPACE_POLICY ".deltabox.json"

/* `given` is JSON text. Any of the three may be NULL. */
int policy_build(const char *given, const char *config, const char *workspace, json_t **policy);
/* By the policy file of a directory, if it has one that is not `config`. */
int policy_tighten_by(json_t *policy, const char *config, const char *dir);
/* Reads what is given for a fork into the two objects that fork_policy_derive takes. */
int policy_for_fork(const char *given, const char *config, json_t *policy, json_t *extended);
/* Moves "ttl", "labels" and "owned" to an object of their own; see engine/policy/lease.h. */
json_t *policy_take_lease(json_t *policy);
bool policy_is_only_lease(const char *given, const char *config);
/* Reads a change for a sandbox that runs. */
int policy_read_change(json_t *change, const char *text);
/* The list of that key, which is added if it is missing. */
json_t *policy_list(json_t *policy, const char *key);
/* What the user gave alone, with nothing of the host or of a workspace added. */
int policy_as_given(const char *given, const char *config, json_t **policy);
