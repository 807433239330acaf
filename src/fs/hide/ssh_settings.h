/* ssh refuses an included file that belongs to neither root nor the user. Rootless, root's files
 * seem to be nobody's, so the user's own copies stand in for them. */
#pragma once

#include "fs/volume/volume_set.h"

/* Adds to the volume set's stand-ins. */
int ssh_settings_copy(struct volume_set *volumes);
