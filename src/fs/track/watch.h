/* Learns from inotify which entries of the upper directories changed.
 *
 * Entries mirror the upper tree. A directory's watch reports names. Each other inode has a one-shot
 * watch of its own, which sees a write through any name or none, and marks all of its names. When
 * events are lost or watches run out, everything counts as changed. */
#pragma once

#include "base/scope.h"
#include "fs/track/plain.h"

struct watch_entry {
    const char *name;
    struct watch_entry *parent;
    void *children;                           /* a tsearch tree by name */
    struct watch_entry *marked, *next_marked; /* the children that changed or have a change below */
    struct watch_entry *next_name;            /* of the same inode */
    int watch;
    ino_t inode;

    bool is_marked;
    bool names_marked; /* so are the other names of its inode */
    bool replaced;     /* the name may lead to another inode than before */
    bool is_dir;
    bool is_deferred; /* see `defers` */
    bool is_plain;    /* see plain.h; it has no entries below it */
    bool is_unshared; /* a directory that does not merge with the lower one of its name */
};

struct watch {
    int inotify, root_dir;
    bool blind;
    size_t marks, new_names; /* since the last clearing */
    /* Set once no more writes will come, so that only hard links need a watch. */
    const inode_list *plain;
    /* If set, it picks marked entries that a capture leaves unread. They stay marked. */
    bool (*defers)(void *context, const struct watch_entry *watched, off_t size);
    void *context;
    /* Set when git or gpg makes what they make for a signature; see engine/policy/privileges.h. */
    bool saw_signing;
    void *inodes; /* a tsearch tree of the first name of each watch */
    struct watch_entry root;
    const char *xattr_prefix;
};

/* `root_dir` holds one upper directory for each volume, and stays the caller's. */
void watch_start(struct watch *watch, int root_dir, const char *xattr_prefix);
void watch_stop(struct watch *watch);
/* Marks a file that can change with no event. */
void watch_suspect(struct watch *watch, const char *volume, const char *path);
/* Takes in the events so far. */
void watch_read(struct watch *watch);
/* Brings the marks up to date and arms the watches again. Nothing may write meanwhile. */
int watch_update(struct watch *watch);
/* The same before writes of our own, after which it is updated again. Marks stay until then. */
int watch_update_names(struct watch *watch);
void watch_keep_marks(struct watch *watch);
void watch_clear(struct watch *watch);
struct watch_entry *watch_entry_child(const struct watch_entry *dir, const char *name);
