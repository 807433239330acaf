#include "fs/track/watch.h"

#include <search.h>
#include <sys/inotify.h>
#include <sys/xattr.h>

#include "base/io.h"
#include "fs/tree/node.h"

enum {
    NAME_EVENTS = IN_CREATE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO,
    DIR_EVENTS = NAME_EVENTS | IN_ATTRIB | IN_MODIFY,
    FILE_EVENTS = IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE | IN_ONESHOT,
};

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct watch_entry *)a)->name, ((const struct watch_entry *)b)->name);
}

static int by_watch(const void *a, const void *b)
{
    return ((const struct watch_entry *)a)->watch - ((const struct watch_entry *)b)->watch;
}

struct watch_entry *watch_entry_child(const struct watch_entry *dir, const char *name)
{
    struct watch_entry **found =
        dir ? tfind(&(struct watch_entry){.name = name}, &dir->children, by_name) : NULL;
    return found ? *found : NULL;
}

static struct watch_entry *ensure_child(struct watch_entry *dir, const char *name)
{
    struct watch_entry *watched = watch_entry_child(dir, name);
    if (!watched) {
        size_t size = strlen(name) + 1;
        watched = allocate(1, sizeof *watched + size);
        watched->name = memcpy(watched + 1, name, size);
        watched->parent = dir;
        must(tsearch(watched, &dir->children, by_name));
    }
    return watched;
}

static void mark(struct watch_entry *watched)
{
    for (; watched && !watched->is_marked; watched = watched->parent) {
        watched->is_marked = true;
        if (watched->parent) {
            watched->next_marked = watched->parent->marked;
            watched->parent->marked = watched;
        }
    }
}

static void mark_replaced(struct watch_entry *watched)
{
    watched->replaced = true;
    mark(watched);
}

static struct watch_entry **first_name(struct watch *watch, int id)
{
    return tfind(&(struct watch_entry){.watch = id}, &watch->inodes, by_watch);
}

static void mark_names(struct watch *watch, int id)
{
    struct watch_entry **first = first_name(watch, id);
    for (struct watch_entry *name = first ? *first : NULL; name; name = name->next_name) {
        mark(name);
        name->names_marked = true;
    }
}

static void leave_inode(struct watch *watch, struct watch_entry *watched)
{
    struct watch_entry **link = watched->watch ? first_name(watch, watched->watch) : NULL;
    if (link && *link == watched && !watched->next_name) {
        tdelete(watched, &watch->inodes, by_watch);
    } else if (link) {
        while (*link != watched)
            link = &(*link)->next_name;
        *link = watched->next_name;
    }
    watched->watch = 0;
    watched->next_name = NULL;
    watched->names_marked = false;
}

static void arm(struct watch *watch, struct watch_entry *watched, int dir)
{
    /* inotify takes no directory handle, and a path through /proc costs as much as the watch. */
    int id = fchdir(dir) < 0
                 ? -1
                 : inotify_add_watch(watch->inotify, watched->name,
                                     IN_DONT_FOLLOW | (watched->is_dir ? DIR_EVENTS : FILE_EVENTS));
    watch->blind |= id < 0;
    if (id < 0 || id == watched->watch)
        return;
    leave_inode(watch, watched);
    watched->watch = id;
    struct watch_entry *first =
        *(struct watch_entry **)must(tsearch(watched, &watch->inodes, by_watch));
    if (first != watched) {
        watched->next_name = first->next_name;
        first->next_name = watched;
        /* The names of one inode are saved together. */
        watched->names_marked = first->names_marked;
        if (!watched->is_dir && !watched->names_marked)
            mark_names(watch, id);
    }
}

static void forget_children(struct watch *watch, struct watch_entry *dir);

static void forget(struct watch *watch, struct watch_entry *watched)
{
    forget_children(watch, watched);
    leave_inode(watch, watched);
    tdelete(watched, &watched->parent->children, by_name);
    free(watched);
}

static void forget_children(struct watch *watch, struct watch_entry *dir)
{
    while (dir->children)
        forget(watch, *(struct watch_entry **)dir->children);
    dir->marked = NULL;
}

static void note_event(struct watch *watch, const struct inotify_event *event)
{
    watch->blind |= (event->mask & IN_Q_OVERFLOW) != 0;
    if (!event->len) {
        watch->marks += !(event->mask & IN_IGNORED);
        mark_names(watch, event->wd);
    } else if (event->mask & NAME_EVENTS) {
        watch->new_names++;
        watch->saw_signing |=
            *event->name == '.' && event->mask & IN_CREATE &&
            (strncmp(event->name, ".git_signing_", 13) == 0 || strcmp(event->name, ".gnupg") == 0);
        struct watch_entry **dir = first_name(watch, event->wd);
        if (dir)
            mark_replaced(ensure_child(*dir, event->name));
    }
}

void watch_read(struct watch *watch)
{
    static _Alignas(struct inotify_event) char block[65536];
    for (ssize_t got; (got = read(watch->inotify, block, sizeof block)) > 0;) {
        for (const char *at = block; at < block + got;) {
            const struct inotify_event *event = (const void *)at;
            note_event(watch, event);
            at += sizeof *event + event->len;
        }
    }
}

static bool has_overlay_xattr(const struct watch *watch, int dir, const char *name)
{
    char value[PATH_MAX];
    ssize_t size = fgetxattr(dir, SHORT_TEXT("%s%s", watch->xattr_prefix, name), value, PATH_MAX);
    return size > 0 && !(size == 1 && *value == 'x' && strcmp(name, "opaque") == 0);
}

static int adopt_children(struct watch *watch, struct watch_entry *watched, int dir)
{
    watched->is_unshared =
        has_overlay_xattr(watch, dir, "opaque") || has_overlay_xattr(watch, dir, "redirect");
    auto_strings string_list names = {0};
    TRY(list_dir(dir, &names));
    vec_each(name, &names)
        mark_replaced(ensure_child(watched, *name));
    return 0;
}

static int update(struct watch *watch, struct watch_entry *watched, int parent, bool rearm,
                  int depth)
{
    if (depth > TREE_DEPTH_MAX)
        return fail(-ELOOP, "directories are nested more than %d deep", TREE_DEPTH_MAX);
    if (watched->replaced) {
        struct stat status;
        bool exists = fstatat(parent, watched->name, &status, AT_SYMLINK_NOFOLLOW) == 0;
        if (!exists && errno != ENOENT)
            return fail_errno("examine %s", watched->name);
        forget_children(watch, watched);
        leave_inode(watch, watched);
        watched->is_deferred = false;
        watched->is_dir = exists && S_ISDIR(status.st_mode);
        if (!exists || S_ISCHR(status.st_mode)) /* a whiteout */
            return 0;
        watched->inode = status.st_ino;
        watched->is_deferred =
            watch->defers && watch->defers(watch->context, watched, status.st_size);
        if (watched->is_deferred)
            return 0;
        watched->is_plain = watch->plain && plain_dirs_have(watch->plain, status.st_ino);
        if (watched->is_plain || (watch->plain && !watched->is_dir && status.st_nlink == 1))
            return 0;
    }
    if (watched->replaced || (rearm && !watched->is_dir))
        arm(watch, watched, parent);
    if (!watched->is_dir)
        return 0;
    auto_fd int opened = depth ? open_dir(parent, watched->name) : -1;
    int dir = depth ? opened : parent;
    TRY(dir);
    if (watched->replaced)
        TRY(adopt_children(watch, watched, dir));
    for (struct watch_entry *child = watched->marked; child; child = child->next_marked)
        TRY(update(watch, child, dir, rearm, depth + 1));
    return 0;
}

static int update_all(struct watch *watch, bool rearm)
{
    watch_read(watch);
    if (watch->blind)
        mark_replaced(&watch->root);
    bool due = rearm ? watch->root.is_marked : watch->blind || watch->new_names;
    watch->new_names += watch->blind;
    watch->blind = false;
    return due ? update(watch, &watch->root, watch->root_dir, rearm, 0) : 0;
}

int watch_update(struct watch *watch)
{
    return update_all(watch, true);
}

int watch_update_names(struct watch *watch)
{
    return update_all(watch, false);
}

static void keep_marks(struct watch_entry *watched)
{
    /* A name that is gone stays replaced, so that no watch is tried on it. */
    watched->replaced &= !watched->watch && !watched->is_dir;
    for (struct watch_entry *child = watched->marked; child; child = child->next_marked)
        keep_marks(child);
}

void watch_keep_marks(struct watch *watch)
{
    keep_marks(&watch->root);
}

static void clear(struct watch *watch, struct watch_entry *watched)
{
    struct watch_entry *first = watched->marked;
    watched->marked = NULL;
    watched->is_marked = watched->names_marked = watched->replaced = false;
    for (struct watch_entry *child = first, *next; child; child = next) {
        next = child->next_marked;
        clear(watch, child);
        if (!child->watch && !child->is_dir && !child->is_deferred)
            forget(watch, child);
    }
    if (watched->is_deferred)
        mark_replaced(watched), watch->new_names++;
}

void watch_clear(struct watch *watch)
{
    watch->marks = watch->new_names = 0;
    clear(watch, &watch->root);
}

void watch_suspect(struct watch *watch, const char *volume, const char *path)
{
    auto_free char *parts = copy_string(path);
    struct watch_entry *watched = watch_entry_child(&watch->root, volume);
    for (char *rest = parts, *part; watched && (part = strsep(&rest, "/"));)
        if (*part)
            watched = watch_entry_child(watched, part);
    if (watched)
        mark_names(watch, watched->watch);
}

void watch_start(struct watch *watch, int root_dir, const char *xattr_prefix)
{
    *watch = (struct watch){
        .inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC),
        .root_dir = root_dir,
        .blind = true,
        .root.name = ".",
        .xattr_prefix = xattr_prefix,
    };
}

void watch_stop(struct watch *watch)
{
    forget_children(watch, &watch->root);
    leave_inode(watch, &watch->root);
    close_fd(&watch->inotify);
}
