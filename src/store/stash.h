/* A stash is a directory of immutable files that checkpoints refer to.
 *
 * Forked keepers share stashes without talking to each other: each holds a shared lock on the ones
 * it uses, and a sweep deletes those that nobody has locked. */
#pragma once

#include "base/scope.h"

struct stash {
    unsigned references;
    int dir;
    uint64_t bytes; /* counted towards stash_total */
    bool measured;  /* else `bytes` is a guess */
    char name[24];  /* empty for a directory that is not ours to delete */
    struct stash *previous, *next;
};

int stash_create(int parent, struct stash **ret);
/* Takes over a handle on any directory. */
struct stash *stash_adopt(int dir);
struct stash *stash_hold(struct stash *stash);
void stash_release(struct stash **stash);
#define auto_stash scoped(stash_release)

void stash_add_bytes(struct stash *stash, uint64_t bytes);
uint64_t stash_total(void);
/* Replaces a guess by what the files take on disk. */
void stash_measure(struct stash *stash);
/* Closes every descriptor but those of stashes and the listed ones. */
void stash_close_others(const int *keep, size_t count);
/* Whether one was given up since the last call. */
bool stash_sweep_due(void);
void stash_sweep(int parent);
