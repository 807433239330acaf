/* Plans what a sandbox sees of the host's home.
 *
 * An overlay cannot leave out names of a lower directory that it does not know yet, so home itself
 * is never a layer. The sandbox gets a front instead: a small tree with the directories that are
 * only partly shown, and copies of the files in them. Each directory that is shown whole is joined
 * to the host's at every mount, as fs/mount/graft.h says. So what the host adds to a partly shown
 * directory, such as a login, never appears. */
#pragma once

#include "fs/volume/volume_set.h"

/* Sets the front and the grafts of home's base, and the volume set's shared paths. The front has no
 * whiteouts yet. */
int home_front_plan(struct volume_set *volumes, struct base *home);
/* For a copy of the base as it was before it was planned anew. */
void home_front_free(struct base *home);
