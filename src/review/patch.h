/* A session's changes as git would show them. */
#pragma once

#include "review/session.h"

/* 'A', 'D', 'M' or 'T' as in git, or 0 for a change that git would not see. */
int change_status(const struct change *change);
bool change_fits_patch(const struct change *change);
bool change_is_in_patch(const struct change *change);
enum patch_form {
    PATCH_WHOLE,
    PATCH_STAT,
    PATCH_COUNTS, /* as git's --numstat -z */
};
int patch_write(const struct session *session, enum patch_form form, int output);
