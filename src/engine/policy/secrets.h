/* A keeper's part in secrets and the ssh-agent. It moves the file of values about without reading
 * it, and gives the sandbox the proxy's files, which lie outside all checkpoints. */
#pragma once

#include "engine/location.h"
#include "fs/volume/volume_set.h"
#include "net/gateway.h"

/* Before the proxy starts: a sandbox that resumes has the values in its own directory, or in
 * its volume set's. */
void secrets_recall(struct gateway *gateway, const struct volume_set *volumes);
/* The directory to show at PROXY_INSIDE, or NULL. The next call overwrites it. */
const char *secrets_shown_dir(const struct gateway *gateway, const struct location *location);
/* For a fork that is given secrets. */
int secrets_store_own(const struct location *location, int values);
/* Once the sandbox has its directory and its volume set. */
int secrets_install(struct gateway *gateway, const struct location *location,
                    const struct volume_set *volumes);
