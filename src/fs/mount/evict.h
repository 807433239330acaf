/* Takes large new directories out of a live mount whole, which a rewind would empty name by name.
 * The mount stays, and with it the device numbers that running programs remember. */
#pragma once

#include "fs/mount/files.h"

struct eviction {
    struct blob_dir *blob_dir; /* has them now; the caller makes it */
    VEC(struct evicted {
        size_t volume;
        char *path;
        struct node *node;
    }) dirs;
};

/* Takes out those that are as they look (see plain.h), and that `state` does not have. No process
 * may go on using their files. */
void files_evict(struct files *files, const struct file_state *state, struct eviction *eviction);
/* Adds them to a state that was captured without them. */
void eviction_attach(const struct volume_set *volumes, const struct eviction *eviction,
                     struct file_state *state);
void eviction_put_back(const struct files *files, struct eviction *eviction);
/* The same after a crash, when nothing is mounted. */
void eviction_recover(int blob_dir, const char *blob_dir_name, int uppers);
void eviction_free(struct eviction *eviction);
