/* What a keeper that resumes after a crash must know at once, and no manifest is quick enough for.
 * It is one small write in place, and is never synced. */
#pragma once

#include "base/home.h"
#include "base/host.h"

#define LEDGER "ledger"
/* Keeps the stash of a seal from being swept. */
#define SEALING_LINK "sealing"

struct ledger {
    char epoch[sizeof host.epoch];
    uint32_t instance;
    pid_t init;
    uint64_t init_inode;       /* of its pidfd */
    char floor[ID_LENGTH + 4]; /* the checkpoint that the instance was mounted at; empty at first */
    char head[ID_LENGTH + 4];
    char target[ID_LENGTH + 4]; /* while the files are on their way to a checkpoint */
    char sealing[24];           /* the stash that the upper directories are moving to */
    uint64_t checksum;
};

void ledger_write(int fd, struct ledger *ledger);
/* Returns whether there is a whole one of this epoch. */
bool ledger_read(int dir, struct ledger *ledger);
