/* What a sandbox and all its forks share: the bases of their volumes, and their layers. */
#pragma once

#include "fs/node.h"

enum { VOLUME_MAX = 3 };

struct base {
    char *path;     /* of the volume, inside */
    int dir;        /* what a name without a node stands for */
    bool is_hosts;  /* `dir` is the host's directory at `path` */
    bool has_store; /* the store lies below `dir` */
};

struct family {
    int dir;
    char id[16];
    struct base bases[VOLUME_MAX]; /* the root first; a later one may lie below an earlier one */
    size_t count;
    const char *workspace;
};

/* The files of a sandbox at one moment. */
struct file_state {
    struct node *trees[VOLUME_MAX];
};

/* Takes the snapshot of the workspace, and gives the state that a new sandbox starts from. */
int family_create(struct family *family, int member, const char *workspace, const char *home,
                  struct file_state *start);
/* A member is a sandbox's directory. The last one to leave takes the family with it. */
int family_join(const struct family *family, int member);
int family_leave(int member);
/* Opens the directory of layers for a state, one for each volume, and writes it on first use. */
int family_layers(const struct family *family, const char *id, const struct file_state *state);

void file_state_release(struct file_state *state);
const char *overlay_xattr_prefix(void);
const char *volume_name(size_t index);
