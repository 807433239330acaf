/* All that one sandbox has saved: pages in memory, records in packs, and blob directories.
 *
 * The sandbox owns its store. A page map or a blob directory knows the store that it was made in,
 * and any other object learns of it when it gets a record, so releasing one needs no argument. No
 * object may outlive its store or be given to another. A fork's keeper is a child of fork(), which
 * has a copy of the store and of every object, and then makes the copy its own. */
#pragma once

#include "store/arena.h"
#include "store/blob_dir.h"
#include "store/dump.h"
#include "store/durable.h"
#include "store/packs.h"
#include "store/places.h"

struct store {
    /* The store closes neither. The first is the sandbox's own, and its forks share the second. */
    int sandbox_dir, volumes_dir;
    struct places places;
    struct packs packs;
    struct blob_dirs blob_dirs;
    struct dump dump;
    struct durable durable;
    struct arena arena;
};

/* It can read manifests and records at once, and write them once it has been opened. */
struct store *store_new(int sandbox_dir);
/* Takes up the packs that the sandbox's directory has. */
int store_open(struct store *store, int volumes_dir);
/* In a child of fork: moves to a new directory, with hard links to all that `parent_dir` holds. */
int store_become_fork(struct store *store, int parent_dir, int sandbox_dir);
/* Forks a child that can read the objects in memory, whatever the keeper collects meanwhile. Of
 * other descriptors it has only `keep`. */
pid_t store_fork_reader(struct store *store, const int *keep, size_t count);
/* Every object must have been released, and no dump may be under way. The files stay. */
void store_free(struct store **store);
#define auto_store scoped(store_free)
