/* How many lines each change adds and deletes. */
#pragma once

#include "review/session.h"

struct line_count {
    bool is_known; /* not for what is binary, too large or no file */
    size_t added, deleted;
};

/* Fills one for each of the session's changes. */
int lines_count(const struct session *session, struct line_count *counts);
