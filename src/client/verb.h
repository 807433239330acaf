/* Has the deltabox command do what cannot be done within a library's caller. */
#pragma once

#include "base/scope.h"

/* `argv` begins with "deltabox". Its failure becomes ours, and its last notice is passed on. */
int verb_run(const char *store, const char *const *argv, buffer *output);
