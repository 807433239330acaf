/* Hears of each rename and link in a rootless sandbox before it happens, by seccomp notification.
 */
#pragma once

#include "jail/jail.h"

struct rename {
    int listener;
    uint64_t id;
    pid_t task;
    int entries[2]; /* the directories that it would move, or the file that it would link; else -1
                     */
};

/* Takes over the listener of one load of the filter. */
void renames_listen(struct jail *jail, int listener);
/* Returns 1 unless the call is answered already. */
int rename_receive(const struct jail *jail, int listener, struct rename *rename);
/* Returns false if the call was interrupted meanwhile. */
bool rename_allow(struct rename *rename);
