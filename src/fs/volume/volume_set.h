/* What a sandbox and all its forks share: the bases of their volumes, and their blob
 * directories.
 *
 * A volume is a part of the sandbox's files: the root, home, the workspace, or a git directory
 * outside that. Its base is what it shows before any change, and a checkpoint has only a tree of
 * what differs from that. */
#pragma once

#include "base/home_rules.h"
#include "fs/tree/base.h"
#include "fs/volume/layer.h"

enum { VOLUME_MAX = 4, HOME_VOLUME = 1 /* if home has one */ };

/* In the volume set's directory, for the index of a volume. */
#define SNAPSHOT_NAME "base-%zu"

/* What a sandbox is made from. Paths are absolute, and "" for none. */
struct origin {
    int root; /* the user's "/", which may have mounts that the daemon's has not */
    const char *workspace, *home;
    const char *repository; /* git's directory, if that lies outside the workspace */
    const char *aliases[2]; /* the paths by which the user knows the workspace and home */
};

/* A directory that home's front lists, or a file that it has a copy of, as that was then. */
struct front_source {
    char *path;
    ino_t inode;
    struct timespec changed;
};

struct base {
    char *path;                /* of the volume, inside */
    struct blob_dir *blob_dir; /* what a name without a node stands for */
    bool is_snapshot; /* a copy, which commit takes home; else the host's directory itself */
    bool is_hosts;
    bool has_store;           /* the store lies below it */
    string_list fixed_layers; /* right above it in every mount, the top one first; or an image's, in
                                 its place */
    bool is_image;
    /* For home; see home_front.h. */
    struct base_parts parts;
    string_list grafts;
    VEC(struct front_source) sources;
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
    bool is_impersonal;          /* it has an empty GUEST_HOME in place of the user's */
    const char *image_start;     /* the directory in which the image's commands start, or "" */
    const char *image_workspace; /* the directory of the image that is the workspace, or "" */
};

struct volume_set {
    struct view view;    /* set before the rest */
    struct store *store; /* likewise */
    struct blob_dir *masks;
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

/* Fails for a path that no workspace can have. */
int workspace_check(const char *workspace);
/* Takes the snapshots, and gives the state that a new sandbox starts from. */
int volumes_create(struct volume_set *volumes, int sandbox_dir, const struct origin *origin,
                   struct file_state *start);
/* The first part of that, for snapshots that come from an archive. */
int volumes_begin(struct volume_set *volumes, int sandbox_dir, const char *home,
                  const char *repository, const char *workspace);
/* Takes over `dir`, which may be a failure. */
int volumes_add_base(struct volume_set *volumes, const char *path, int dir, bool is_hosts);
/* Adds a snapshot. `blob_dir` has its directory, or for a nested one its layer. */
void volumes_add_snapshot(struct volume_set *volumes, const char *path, struct blob_dir *blob_dir);
/* Reads or writes all of a volume set but its snapshots' content. Reading opens it. */
void codec_volumes(struct codec *codec, struct volume_set *volumes);
/* Each sandbox's directory has a hard link to one file that names the volume set, so the count of
 * links is that of its sandboxes. The last one to leave deletes the volume set. */
int volumes_join(struct volume_set *volumes, int other_sandbox, int sandbox_dir);
int volumes_leave(int sandbox_dir);
/* Whether the root volume is a frame for read-only mounts of the host's directories. */
bool volumes_share_system(const struct volume_set *volumes);

/* The volume that holds a path, and in `rest` the path within it. */
size_t volume_of(const struct volume_set *volumes, const char *path, const char **rest);
/* The same among the volumes that have a mount. */
size_t mount_of(const struct volume_set *volumes, const char *path, const char **rest);
bool volumes_have_snapshot_of(const struct volume_set *volumes, const char *path);
/* Whether a nested volume lies at or below a path. */
bool volumes_lead_to_nested(const struct volume_set *volumes, const char *path);

void file_state_assign(struct file_state *to, const struct file_state *from);
void file_state_release(struct file_state *state);
/* Gives a state without layers those of another. */
void file_state_ground(struct file_state *state, const struct file_state *other);
/* Writes the layers that show the state exactly, unless they are there. */
int file_state_reach(struct file_state *state, const struct volume_set *volumes);
/* What that would cost, or something past `limit`. */
uint64_t file_state_reach_cost(const struct file_state *state, const struct volume_set *volumes,
                               uint64_t limit);
