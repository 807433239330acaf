/* While a command makes a large change, the instance that a rollback would need is made ready. It
 * has the files of the head, and has never run a command. */
#pragma once

#include "engine/sandbox.h"

/* For while a client waits for a command. It does nothing unless a rollback would mount anew. */
void prewarm_start(struct sandbox *sandbox);
/* That instance, if it has this checkpoint's files. */
struct instance *prewarm_take(struct sandbox *sandbox, const struct checkpoint *checkpoint);
void prewarm_drop_if_stale(struct sandbox *sandbox);
