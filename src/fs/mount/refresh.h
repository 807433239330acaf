/* An overlay remembers the host's directory that one of its own merges with. If the host removes
 * that, the overlay can no longer list its own, until it is made to look again. */
#pragma once

#include "fs/mount/files.h"

/* It takes at most a twentieth of the time, by doing nothing if it is called too soon again. */
void files_refresh(struct files *files);
/* Makes a volume's mounts forget the names that nothing uses. */
void files_look_again(struct files *files, size_t volume);
/* For mounts that nothing uses: makes them show the host as new ones would. */
void files_look_afresh(struct files *files);
