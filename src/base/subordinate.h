/* The ids that /etc/subuid and /etc/subgid lend a user, which images need for their own users. */
#pragma once

#include <sys/types.h>

/* Maps the user to 0 and those ids from 1, and returns how many they are. If it returns 0, the new
 * user namespace has no map yet. */
int unshare_with_subordinate_ids(int flags, uid_t uid, gid_t gid);
