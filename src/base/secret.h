/* What clients and the proxy agree on about secrets.
 *
 * Values travel and rest as a file of "VARIABLE=value" strings, each ended by a NUL. The daemon and
 * the keeper pass that file on and never read it, because init and the templates are clones of the
 * keeper. */
#pragma once

#include "base/scope.h"

#define VOLUME_SET_SECRETS "secrets"
#define SANDBOX_SECRETS "secrets" /* of a fork that was given its own, and of its forks */
/* A sandbox's directory that shows, read-only, at PROXY_INSIDE, and what is in it. */
#define SANDBOX_PROXY "proxy"
#define PROXY_INSIDE "/run/deltabox-proxy"
#define PROXY_BUNDLE "ca-bundle.pem"
#define PROXY_SSH_AGENT "ssh-agent"
/* With the policy's "claude_login", this secret's value comes from Claude Code's own file. */
#define CLAUDE_LOGIN_VARIABLE "CLAUDE_CODE_OAUTH_TOKEN"
#define CLAUDE_LOGIN_FILE ".credentials.json"

/* A shorter value is not looked for in other text, where it would turn up by chance. */
enum { SECRET_LENGTH_MIN = 8, SECRET_LENGTH_MAX = 16384, SECRETS_MAX = 256 };

/* The length of the name in "VARIABLE@HOST", or 0 if it is not of that form. */
size_t secret_name_length(const char *rule);
/* It depends on the name alone, so it stays good in an archive. The caller frees it. */
char *secret_placeholder(const char *name);
/* The value in a list of "VARIABLE=value", or NULL. */
const char *setting_find(const string_list *settings, const char *name);
/* Replaces each `old` in an allocated string. Returns whether there was one. */
bool replace_all(char **text, const char *old, const char *new);
