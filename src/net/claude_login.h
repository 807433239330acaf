/* The access token of the user's Claude Code, which stays in its own file on the host.
 *
 * A refresh token works once, and several proxies and the host's own Claude Code may want to renew
 * at the same time. So the file is read for each request, and renewed under the locks that Claude
 * Code takes: directories, which count as abandoned after a minute without a touch. Whoever gets
 * them reads the file again, and finds that it is fresh if another was first. */
#pragma once

#include <stdbool.h>

/* `dir` is Claude Code's directory. With `renews`, a token that is about to expire is replaced. */
int claude_login_token(const char *dir, bool renews, char **token);
/* Before the proxy ends: waits for a renewal that is under way, and lets no other begin. */
void claude_login_stop_renewing(void);
