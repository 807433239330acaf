#include "fs/watch.h"

#include <search.h>
#include <sys/inotify.h>
#include <sys/xattr.h>

#include "base/io.h"
#include "fs/node.h"

enum {
    NAME_EVENTS = IN_CREATE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO,
    DIR_EVENTS = NAME_EVENTS | IN_ATTRIB | IN_MODIFY,
    FILE_EVENTS = IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE | IN_ONESHOT,
};

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct spot *)a)->name, ((const struct spot *)b)->name);
}

static int by_watch(const void *a, const void *b)
{
    return ((const struct spot *)a)->watch - ((const struct spot *)b)->watch;
}

struct spot *spot_child(const struct spot *dir, const char *name)
{
    struct spot **found = dir ? tfind(&(struct spot){.name = name}, &dir->children, by_name) : NULL;
    return found ? *found : NULL;
}

static struct spot *ensure_child(struct spot *dir, const char *name)
{
    struct spot *spot = spot_child(dir, name);
    if (!spot) {
        size_t size = strlen(name) + 1;
        spot = allocate(1, sizeof *spot + size);
        spot->name = memcpy(spot + 1, name, size);
        spot->parent = dir;
        must(tsearch(spot, &dir->children, by_name));
    }
    return spot;
}

static void mark(struct spot *spot)
{
    for (; spot && !spot->is_marked; spot = spot->parent) {
        spot->is_marked = true;
        if (spot->parent) {
            spot->next_marked = spot->parent->marked;
            spot->parent->marked = spot;
        }
    }
}

static void mark_replaced(struct spot *spot)
{
    spot->replaced = true;
    mark(spot);
}

static struct spot **first_name(struct watch *watch, int id)
{
    return tfind(&(struct spot){.watch = id}, &watch->inodes, by_watch);
}

static void mark_names(struct watch *watch, int id)
{
    struct spot **first = first_name(watch, id);
    for (struct spot *name = first ? *first : NULL; name; name = name->next_name) {
        mark(name);
        name->names_marked = true;
    }
}

static void leave_inode(struct watch *watch, struct spot *spot)
{
    struct spot **link = spot->watch ? first_name(watch, spot->watch) : NULL;
    if (link && *link == spot && !spot->next_name) {
        tdelete(spot, &watch->inodes, by_watch);
    } else if (link) {
        while (*link != spot)
            link = &(*link)->next_name;
        *link = spot->next_name;
    }
    spot->watch = 0;
    spot->next_name = NULL;
    spot->names_marked = false;
}

static void arm(struct watch *watch, struct spot *spot, int dir)
{
    /* inotify takes no directory handle, and a path through /proc costs as much as the watch. */
    int id = fchdir(dir) < 0
                 ? -1
                 : inotify_add_watch(watch->inotify, spot->name,
                                     IN_DONT_FOLLOW | (spot->is_dir ? DIR_EVENTS : FILE_EVENTS));
    watch->blind |= id < 0;
    if (id < 0 || id == spot->watch)
        return;
    leave_inode(watch, spot);
    spot->watch = id;
    struct spot *first = *(struct spot **)must(tsearch(spot, &watch->inodes, by_watch));
    if (first != spot) {
        spot->next_name = first->next_name;
        first->next_name = spot;
        /* The names of one inode are saved together. */
        spot->names_marked = first->names_marked;
        if (!spot->is_dir && !spot->names_marked)
            mark_names(watch, id);
    }
}

static void forget_children(struct watch *watch, struct spot *dir);

static void forget(struct watch *watch, struct spot *spot)
{
    forget_children(watch, spot);
    leave_inode(watch, spot);
    tdelete(spot, &spot->parent->children, by_name);
    free(spot);
}

static void forget_children(struct watch *watch, struct spot *dir)
{
    while (dir->children)
        forget(watch, *(struct spot **)dir->children);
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
        struct spot **dir = first_name(watch, event->wd);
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

static int adopt_children(struct watch *watch, struct spot *spot, int dir)
{
    spot->is_unshared =
        has_overlay_xattr(watch, dir, "opaque") || has_overlay_xattr(watch, dir, "redirect");
    auto_strings string_list names = {0};
    TRY(list_dir(dir, &names));
    vec_each(name, &names)
        mark_replaced(ensure_child(spot, *name));
    return 0;
}

static int settle(struct watch *watch, struct spot *spot, int parent, bool rearm, int depth)
{
    if (depth > TREE_DEPTH_MAX)
        return fail(-ELOOP, "directories are nested more than %d deep", TREE_DEPTH_MAX);
    if (spot->replaced) {
        struct stat status;
        bool exists = fstatat(parent, spot->name, &status, AT_SYMLINK_NOFOLLOW) == 0;
        if (!exists && errno != ENOENT)
            return fail_errno("examine %s", spot->name);
        forget_children(watch, spot);
        leave_inode(watch, spot);
        spot->is_deferred = false;
        spot->is_dir = exists && S_ISDIR(status.st_mode);
        if (!exists || S_ISCHR(status.st_mode)) /* a whiteout */
            return 0;
        spot->inode = status.st_ino;
        spot->is_deferred = watch->defers && watch->defers(watch->context, spot, status.st_size);
        if (spot->is_deferred)
            return 0;
        spot->is_plain = watch->plain && plain_dirs_have(watch->plain, status.st_ino);
        if (spot->is_plain || (watch->plain && !spot->is_dir && status.st_nlink == 1))
            return 0;
    }
    if (spot->replaced || (rearm && !spot->is_dir))
        arm(watch, spot, parent);
    if (!spot->is_dir)
        return 0;
    auto_fd int opened = depth ? open_dir(parent, spot->name) : -1;
    int dir = depth ? opened : parent;
    TRY(dir);
    if (spot->replaced)
        TRY(adopt_children(watch, spot, dir));
    for (struct spot *child = spot->marked; child; child = child->next_marked)
        TRY(settle(watch, child, dir, rearm, depth + 1));
    return 0;
}

static int settle_all(struct watch *watch, bool rearm)
{
    watch_read(watch);
    if (watch->blind)
        mark_replaced(&watch->root);
    bool due = rearm ? watch->root.is_marked : watch->blind || watch->new_names;
    watch->new_names += watch->blind;
    watch->blind = false;
    return due ? settle(watch, &watch->root, watch->root_dir, rearm, 0) : 0;
}

int watch_settle(struct watch *watch)
{
    return settle_all(watch, true);
}

int watch_settle_names(struct watch *watch)
{
    return settle_all(watch, false);
}

static void keep_marks(struct spot *spot)
{
    /* A name that is gone stays replaced, so that no watch is tried on it. */
    spot->replaced &= !spot->watch && !spot->is_dir;
    for (struct spot *child = spot->marked; child; child = child->next_marked)
        keep_marks(child);
}

void watch_keep_marks(struct watch *watch)
{
    keep_marks(&watch->root);
}

static void clear(struct watch *watch, struct spot *spot)
{
    struct spot *first = spot->marked;
    spot->marked = NULL;
    spot->is_marked = spot->names_marked = spot->replaced = false;
    for (struct spot *child = first, *next; child; child = next) {
        next = child->next_marked;
        clear(watch, child);
        if (!child->watch && !child->is_dir && !child->is_deferred)
            forget(watch, child);
    }
    if (spot->is_deferred)
        mark_replaced(spot), watch->new_names++;
}

void watch_clear(struct watch *watch)
{
    watch->marks = watch->new_names = 0;
    clear(watch, &watch->root);
}

void watch_suspect(struct watch *watch, const char *volume, const char *path)
{
    auto_free char *parts = copy_string(path);
    struct spot *spot = spot_child(&watch->root, volume);
    for (char *rest = parts, *part; spot && (part = strsep(&rest, "/"));)
        if (*part)
            spot = spot_child(spot, part);
    if (spot)
        mark_names(watch, spot->watch);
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
