/* Counts the hooks that have run for a sandbox. Each hook is a process of its own, so the count is
 * the size of a file. codex_server.h says what it is for. */
#pragma once

#include "client/handle.h"

void hook_marks_add(const deltabox *sandbox);
off_t hook_marks_count(const deltabox *sandbox);
