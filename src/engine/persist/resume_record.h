/* What a keeper that resumes after a crash must know at once, and no manifest is quick enough for.
 * It is one small write in place, and is never synced. */
#pragma once

#include "base/home.h"
#include "base/host.h"
#include "engine/history/history.h"
#include "engine/live/instance.h"

#define RESUME_RECORD "ledger"
/* Keeps the blob directory of a seal from being swept. */
#define SEALING_LINK "sealing"

struct resume_record {
    char epoch[sizeof host.epoch];
    uint32_t instance;
    pid_t init;
    uint64_t init_inode;       /* of its pidfd */
    char lower[ID_LENGTH + 4]; /* the checkpoint that the instance was mounted at; empty at first */
    char head[ID_LENGTH + 4];
    char target[ID_LENGTH + 4]; /* while the files are on their way to a checkpoint */
    char sealing[24];           /* the blob directory that the upper directories are moving to */
    uint64_t checksum;
};

/* The keeper's own copy, and its file. */
struct recorder {
    struct resume_record record;
    int fd;
    unsigned instances; /* started so far */
};

int recorder_open(struct recorder *recorder, int sandbox_dir);
/* Any of the checkpoints may be NULL. */
void recorder_note_instance(struct recorder *recorder, const struct instance *live,
                            const struct checkpoint *head, const struct checkpoint *lower);
void recorder_note_target(struct recorder *recorder, const struct checkpoint *head,
                          const struct checkpoint *target);

/* Returns whether there is a whole one of this epoch. */
bool resume_record_read(int dir, struct resume_record *record);
