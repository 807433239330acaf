/* What an impersonal sandbox sees of the host, if it has no image: the installed system alone. */
#pragma once

#include "base/scope.h"

/* Appends all the rest. */
void system_view_list_hidden(string_list *hidden);
