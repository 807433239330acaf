#include "fs/hide/front_update.h"

#include "base/io.h"
#include "fs/copy/entry.h"

bool front_is_stale(const struct base *home)
{
    struct stat now;
    vec_each(source, &home->sources)
        if (fstatat(home->blob_dir->dir, *source->path ? source->path + 1 : ".", &now,
                    AT_SYMLINK_NOFOLLOW) < 0 ||
            now.st_ino != source->inode ||
            memcmp(&now.st_ctim, &source->changed, sizeof now.st_ctim) != 0)
            return true;
    return false;
}

struct update {
    const struct base *earlier, *home;
    bool any;
};

static ino_t inode_of(const struct base *home, const char *path)
{
    vec_each(source, &home->sources)
        if (strcmp(source->path, path) == 0)
            return source->inode;
    return 0;
}

/* A process that has it open sees a write, and keeps a file that was replaced, as on the host. */
static bool overwrite(const struct update *update, int dir, const char *path,
                      const struct node *file)
{
    auto_fd int fd =
        S_ISREG(file->mode) && inode_of(update->earlier, path) == inode_of(update->home, path)
            ? open_at(dir, file->name, O_WRONLY | O_NOFOLLOW | O_NONBLOCK)
            : -1;
    return fd >= 0 && write_all(fd, file->bytes, (size_t)file->size) == 0 &&
           ftruncate(fd, file->size) == 0;
}

static void update_dir(struct update *update, int dir, const char *path, const struct node *old,
                       const struct node *new);

static void update_entry(struct update *update, int dir, const char *path, const struct node *old,
                         const struct node *new)
{
    bool is_same_kind = old && (old->mode & S_IFMT) == (new->mode &S_IFMT);
    if (is_same_kind && !node_is_dir(new) && node_same_attributes(old, new))
        return;
    update->any |= !is_same_kind || !node_is_dir(new);
    if (node_is_dir(new)) {
        unlinkat(dir, new->name, 0);
        auto_fd int below = make_dir(dir, new->name);
        update_dir(update, below, path, is_same_kind ? old : NULL, new);
    } else if (!is_same_kind || !overwrite(update, dir, path, new)) {
        remove_tree(dir, new->name);
        entry_create(dir, new);
    }
    if (!S_ISCHR(new->mode) && !(is_same_kind && node_same_attributes(old, new)))
        entry_finish(dir, NULL, new);
}

static void update_dir(struct update *update, int dir, const char *path, const struct node *old,
                       const struct node *new)
{
    vec_each(child, &new->children) {
        auto_free char *below = format_string("%s/%s", path, (*child)->name);
        update_entry(update, dir, below, node_child(old, (*child)->name), *child);
    }
    for (size_t i = 0; old && i < old->children.count; i++) {
        const struct node *gone = old->children.at[i];
        /* A directory stays, since the sandbox may have files in it. */
        if (!S_ISDIR(gone->mode) && !node_child(new, gone->name))
            update->any |= unlinkat(dir, gone->name, 0) == 0;
    }
}

bool front_update(int dir, const struct base *earlier, const struct base *home)
{
    struct update update = {earlier, home, false};
    update_dir(&update, dir, "", earlier->parts.front, home->parts.front);
    return update.any;
}
