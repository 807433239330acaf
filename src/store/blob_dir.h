/* A blob directory is a directory of immutable files that checkpoints refer to.
 *
 * Forked keepers share blob directories without talking to each other: each holds a shared lock on
 * the ones it uses, and a sweep deletes those that nobody has locked. A blob directory that a
 * record names also has a hold: a file in the sandbox's directory with its checksum, hard-linked
 * into the blob directory. */
#pragma once

#include "base/index.h"
#include "base/scope.h"
#include "store/codec.h"

#define HOLD_SUFFIX ".hold"
#define HOLD_MARK ".deltabox-held"

struct blob_dir {
    unsigned references;
    int dir;
    struct store *store;            /* NULL for one that no record will name */
    uint64_t bytes;                 /* counted towards blob_dir_total */
    bool measured;                  /* else `bytes` is a guess */
    char name[24];                  /* in the volume set's directory; empty if it is not there */
    string_list hidden;             /* paths within it that count as absent */
    const struct base_parts *parts; /* see fs/tree/base.h */
    uint64_t place;
    struct blob_dir *previous, *next;
};

/* Those of one store. */
struct blob_dirs {
    struct blob_dir *first;
    uint64_t bytes;
    bool sweep_due;
    struct index trusted; /* hashes of the names that this keeper made or checked */
};

/* Makes one in the volume set's directory. */
int blob_dir_create(struct store *store, struct blob_dir **ret);
/* Makes one anywhere, which belongs to no store. */
int blob_dir_create_scratch(int parent, struct blob_dir **ret);
/* Takes over a handle on any directory. `store` may be NULL. */
struct blob_dir *blob_dir_adopt(struct store *store, int dir);
struct blob_dir *blob_dir_hold(struct blob_dir *blob_dir);
void blob_dir_release(struct blob_dir **blob_dir);
#define auto_blob_dir scoped(blob_dir_release)

void blob_dir_add_bytes(struct blob_dir *blob_dir, uint64_t bytes);
uint64_t blob_dir_total(const struct store *store);
/* Replaces a guess by what the files take on disk. */
void blob_dir_measure(struct blob_dir *blob_dir);
void blob_dirs_list_fds(const struct store *store, fd_list *fds);
extern const struct object_type blob_dir_type;
/* Opens a directory of the volume set. A snapshot's name may be a symlink to a kept base. */
int blob_dir_find(int volumes_dir, const char *name);
/* Takes up a directory of the volume set, and checks it unless this keeper has seen it before. */
int blob_dir_open(struct store *store, const char *name, struct blob_dir **ret);
/* Keeps it from being swept, by a link of this name in the sandbox's directory. */
int blob_dir_link_mark(const struct blob_dir *blob_dir, const char *name);
int blob_dir_add_hold(const struct blob_dir *blob_dir);
/* Removes the holds on all but the blob directories in a sorted list, and the bases. Returns how
 * many it removed. */
int blob_dir_keep_holds(int sandbox_dir, const string_list *names);

/* Whether one was given up since the last call. */
bool blob_dir_sweep_due(struct store *store);
/* Returns whether it deleted any. */
bool blob_dir_sweep(int parent);
