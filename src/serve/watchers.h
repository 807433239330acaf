/* Watching directories. A watcher is an inotify instance of the server's, to which the keeper adds
 * the sandbox's directories. It is outside, so no checkpoint saves it and no fork has it. Events
 * wait in the kernel until a client takes them. */
#pragma once

#include "serve/guests.h"

/* A watch is on an inode of one mount. After what may have replaced the mounts, this adds the same
 * paths again. */
void watchers_renew(struct guest *guest);
void watchers_free(struct guest *guest);
