/* What a sandbox and all its forks share: the bases of their volumes, and their stashes. */
#pragma once

#include "base/home_rules.h"
#include "fs/base.h"
#include "fs/layer.h"

enum { VOLUME_MAX = 4, HOME_VOLUME = 1 /* if home has one */ };

/* What a sandbox is made from. Paths are absolute, and "" for none. */
struct origin {
    int root; /* the user's "/", which may have mounts that the daemon's has not */
    const char *workspace, *home;
    const char *repository; /* git's directory, if that lies outside the workspace */
    const char *aliases[2]; /* the paths by which the user knows the workspace and home */
};

struct base {
    char *path;          /* of the volume, inside */
    struct stash *stash; /* what a name without a node stands for */
    bool is_snapshot;    /* a copy, which commit takes home; else the host's directory itself */
    bool is_hosts;
    bool has_store;           /* the store lies below it */
    string_list fixed_layers; /* right above it in every mount, the top one first; or an image's, in
                                 its place */
    bool is_image;
    /* For home; see home_front.h. */
    struct base_parts parts;
    string_list grafts;
};

/* What a policy says of files. */
struct view {
    string_list hidden, read_only;
    string_list image; /* its layers in the store, the top one first; empty for the host's root */
    /* A sandbox of format 1 has no rules. It sees all of home but what is in `hidden`. */
    bool has_home_rules;
    struct home_rules home;
    /* The volumes are as in format 1: none is nested, and as root home is part of the root. */
    bool is_flat;
    const char *image_start; /* the directory in which the image's commands start, or "" */
};

struct family {
    struct view view; /* set before the rest */
    struct stash *masks;
    string_list covered, stand_ins; /* see mask.h and ssh_settings.h */
    int dir;
    char id[16];
    struct base bases[VOLUME_MAX]; /* the root first; a later one may lie below an earlier one */
    size_t count;
    size_t mounted; /* the first so many have a mount; the rest are nested, as nest.h says */
    bool nests;
    const char *workspace;
    char *home;         /* as its origin had it */
    string_list shared; /* host directories that no volume can hold, shown read-only */
};

/* The files of a sandbox at one moment. */
struct file_state {
    struct node *trees[VOLUME_MAX];
    struct layer *layers[VOLUME_MAX]; /* each shows its tree, or one near it */
};

/* Takes the snapshots, and gives the state that a new sandbox starts from. */
int family_create(struct family *family, int member, const struct origin *origin,
                  struct file_state *start);
/* The first part of that, for snapshots that come from an archive. */
int family_begin(struct family *family, int member, const char *home, const char *repository,
                 const char *workspace);
/* Takes over `dir`, which may be a failure. */
int family_add_base(struct family *family, const char *path, int dir, bool is_hosts);
/* Adds a snapshot. `stash` has its directory, or for a nested one its layer. */
void family_add_snapshot(struct family *family, const char *path, struct stash *stash);
/* Reads or writes all of a family but its snapshots' content. Reading opens it. */
void codec_family(struct codec *codec, struct family *family);
/* A member is a sandbox's directory. The last one to leave takes the family with it. */
int family_join(int other_member, int member);
int family_leave(int member);
/* Whether the root volume is a frame for read-only mounts of the host's directories. */
bool family_shares_system(const struct family *family);

/* The volume that holds a path, and in `rest` the path within it. */
size_t family_volume_of(const struct family *family, const char *path, const char **rest);
/* The same among the volumes that have a mount. */
size_t family_mount_of(const struct family *family, const char *path, const char **rest);
bool family_has_snapshot_of(const struct family *family, const char *path);
/* Whether a nested volume lies at or below a path. */
bool family_leads_to_nested(const struct family *family, const char *path);

void file_state_assign(struct file_state *to, const struct file_state *from);
void file_state_release(struct file_state *state);
/* Gives a state without layers those of another. */
void file_state_ground(struct file_state *state, const struct file_state *other);
/* Writes the layers that show the state exactly, unless they are there. */
int file_state_reach(struct file_state *state, const struct family *family);
/* What that would cost, or something past `limit`. */
uint64_t file_state_reach_cost(const struct file_state *state, const struct family *family,
                               uint64_t limit);
