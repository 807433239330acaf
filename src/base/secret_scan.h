/* Tells a secret by its looks: in a variable, and in a file of settings that a sandbox is shown. */
#pragma once

#include "base/scope.h"

/* Of a "NAME=VALUE". Also what leads to a service of the host, such as its proxy, which is not
 * there inside. */
bool looks_secret(const char *setting);
/* Of the variables that are not secret themselves, those that name a file of credentials. */
bool names_credentials(const char *setting);
/* Drops the lines that set a secret, and the passwords in URLs. In a script, such a line becomes
 * the command that does nothing, since a block may not be empty. */
void drop_secrets(buffer *text, bool is_script);
