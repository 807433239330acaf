/* A record of version 1 has git's own files among its changes, as it has any others. */
#pragma once

#include "review/review.h"

/* Leaves out of the session's changes every removal of an object, and each file of git's that the
 * host has changed since. If one of those holds refs, it leaves all of git's files out. */
int old_record_make_safe(struct review *review);
