/* What the caller's own set-up adds to a policy: where its variables, its PATH and the symlinks of
 * its home say that tools and secrets are. */
#pragma once

#include <jansson.h>

/* Adds to "hide" and "ro", and sets the rules of base/home_rules.h. `workspace` may be NULL. */
void surroundings_add(json_t *policy, const char *workspace);
/* The caller's "PATH=...", with each directory that is reached through a place which a sandbox
 * lacks replaced by where it leads. NULL if there is none such. The caller frees it. */
char *surroundings_path(void);
