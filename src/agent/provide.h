/* What each kind of agent uses to provide for its start: arguments, variables, entries of the
 * policy, and a home of its own. */
#pragma once

#include "agent/launch.h"

void launch_add(struct launch *launch, const char *argument);
void launch_set(struct launch *launch, const char *name, const char *value);
void policy_add(json_t *policy, const char *key, const char *value);
/* The directory that a variable names, or else one in home. The caller frees it. */
char *agent_home(const char *variable, const char *in_home);
/* Links each of these entries of `from` that exists into `dir`. */
void link_entries(const char *from, const char *const *names, int dir);
/* Writes a file whole and publishes it by rename. */
int replace_file(int dir, const char *name, const void *data, size_t size, mode_t mode);
