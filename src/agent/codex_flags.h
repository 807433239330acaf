/* Arguments with which Codex could do no work under deltabox's guards, or would hand it to a
 * process that is not under them. They are refused at the start, with the reason. */
#pragma once

#include "base/scope.h"

int codex_check_arguments(const string_list *argv);
