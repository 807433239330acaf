/* A stash is a directory of immutable files that checkpoints refer to.
 *
 * Forked keepers share stashes without talking to each other: each holds a shared lock on the ones
 * it uses, and a sweep deletes those that nobody has locked. A stash that a record names also has
 * a hold: a file in the sandbox's directory with its checksum, hard-linked into the stash. */
#pragma once

#include "base/scope.h"
#include "store/codec.h"

#define HOLD_SUFFIX ".hold"
#define HOLD_MARK ".deltabox-held"

struct stash {
    unsigned references;
    int dir;
    uint64_t bytes;                 /* counted towards stash_total */
    bool measured;                  /* else `bytes` is a guess */
    char name[24];                  /* in the family's directory; empty if it is not there */
    string_list hidden;             /* paths within it that count as absent */
    const struct base_parts *parts; /* see fs/base.h */
    uint64_t place;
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
extern const struct object_type stash_type;
/* Takes up a directory of the family, and checks it unless this keeper has seen it before. */
int stash_open(const char *name, struct stash **ret);
/* Keeps it from being swept, by a link of this name in the sandbox's directory. */
int stash_link_mark(const struct stash *stash, const char *name);
int stash_add_hold(const struct stash *stash);
/* Removes the holds on all but the stashes in a sorted list, and the bases. */
int stash_keep_holds(const string_list *names);

/* Whether one was given up since the last call. */
bool stash_sweep_due(void);
void stash_sweep(int parent);
