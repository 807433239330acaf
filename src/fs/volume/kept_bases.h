/* The copies of workspaces that outlive their sandboxes, so that the next create need not copy.
 *
 * Each is a directory KEY-ID, with the layer and a record of its stamps. The key stands for all
 * that shapes a copy besides the files, such as the hidden paths. A volume set uses one by a
 * symlink in the place of its snapshot, and those links are the only record of use. They are made
 * under the key's lock, and under it a copy that has none may be changed or given up.
 *
 * The record is removed before a change and written after it, so a copy without one is never used
 * again. Neither is synced, and a record counts only while the store's page cache has lasted. */
#pragma once

#include "fs/volume/stamps.h"

#define KEPT_LAYER "layer"

struct kept_base {
    char name[32];
    bool is_used;
    bool is_whole;  /* it has a record that counts */
    bool has_links; /* hard ones */
    int64_t taken_at;
    uint64_t bytes;
};

typedef VEC(struct kept_base) kept_base_list;

/* The store's directory of them, which is made if it is missing. */
int kept_bases_open(void);
/* Returns a descriptor that holds the lock. */
int kept_bases_lock(int all, uint64_t key);
/* Lists those of a key, or with 0 all, the one that was last taken first. */
int kept_bases_list(int all, uint64_t key, kept_base_list *list);
/* Deletes the unused ones that are past the bounds, or all unused ones. Returns their bytes. */
uint64_t kept_bases_sweep(bool keeps_none);

/* Makes an empty one. */
int kept_base_create(int all, uint64_t key, struct kept_base *base);
int kept_base_use(int all, const struct kept_base *base, int volumes_dir, size_t volume);
int kept_base_read_stamps(int all, const struct kept_base *base, stamp_list *stamps);
int kept_base_write_record(int all, const struct kept_base *base, const stamp_list *stamps);
int kept_base_remove_record(int all, const struct kept_base *base);
