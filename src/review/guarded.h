/* Files that would make the host run something later. A commit takes them only by name. */
#pragma once

#include "review/session.h"

/* Reads the settings of the workspace's repository, and of those nested among the changes. */
int guard_prepare(struct session *session);
/* Why a change is withheld, or NULL. */
const char *guard_reason(const struct session *session, const struct change *change);
/* Whether the user gave its path, or that of a directory which is guarded as a whole. */
bool guard_is_lifted(const struct session *session, const struct change *change);
/* The git directory that a new .git file names, or NULL. The caller frees it. */
char *module_of(const struct change *change);
