#include "fs/mount/copy_up.h"

#include <stdio.h>

#include "base/home.h"
#include "base/io.h"
#include "fs/copy/entry.h"

bool copy_up_is_needed(const struct files *files, const char *path, int fd)
{
    const struct volume_set *volumes = files->volumes;
    for (size_t i = 0; i < volumes->count; i++)
        if (path_below(volumes->bases[i].path, path))
            return false; /* a volume cannot be made anew */
    size_t index = mount_of(volumes, path, &path);
    struct stat status, mount;
    auto_fd int own = open_parent_in_root(files->mounts[index], path, O_PATH);
    if (fstat(fd, &status) < 0 || fstat(own, &mount) < 0 || status.st_dev != mount.st_dev)
        return false;
    auto_fd int upper = files_find_upper(files, index, path);
    if (upper < 0 || fstat(upper, &mount) < 0)
        return true;
    /* Overlayfs reports one link for a merged directory. */
    return S_ISDIR(status.st_mode) ? status.st_nlink == 1 : status.st_ino != mount.st_ino;
}

/* Moves a directory, also into one that exists. Renaming its files keeps them open and linked. */
static int move_dir(int from_parent, const char *from_name, int to_parent, const char *to_name,
                    int depth)
{
    if (renameat2(from_parent, from_name, to_parent, to_name, RENAME_NOREPLACE) == 0)
        return 0;
    if ((errno != EXDEV && errno != EEXIST) || depth > TREE_DEPTH_MAX)
        return fail_errno("move %s", from_name);
    auto_node struct node *self = NULL;
    auto_strings string_list names = {0};
    auto_fd int from = open_dir(from_parent, from_name);
    TRY(from);
    TRY(node_load(from, ".", &self));
    TRY(list_dir(from, &names));
    auto_fd int to = make_dir(to_parent, to_name);
    TRY(to);
    int result = 0;
    for (size_t i = 0; i < names.count && result == 0; i++)
        result = move_dir(from, names.at[i], to, names.at[i], depth + 1);
    entry_finish(to, NULL, self);
    TRY(result);
    return unlinkat(from_parent, from_name, AT_REMOVEDIR) < 0 ? fail_errno("move %s", from_name)
                                                              : 0;
}

/* The new link is looked up afresh, and then takes the old one's place. */
static int relink(int parent, const char *name, const char *aside)
{
    if (linkat(parent, name, parent, aside, 0) < 0)
        return fail_errno("link %s", name);
    if (unlinkat(parent, name, 0) < 0)
        return unlinkat(parent, aside, 0), fail_errno("unlink %s", name);
    return 0;
}

int copy_up_entry(const struct files *files, const char *path)
{
    size_t index = mount_of(files->volumes, path, &path);
    const char *name = strrchr(path, '/') + 1;
    auto_fd int parent = open_parent_in_root(files->mounts[index], path, O_RDONLY);
    auto_node struct node *before = NULL;
    char aside[32] = ".deltabox-";
    random_hex(aside + strlen(aside), ID_LENGTH);
    TRY(parent);
    TRY(node_load(parent, ".", &before));
    auto_fd int dir = open_dir(parent, name);
    int result = dir < 0 ? relink(parent, name, aside) : move_dir(parent, name, parent, aside, 0);
    int back = move_dir(parent, aside, parent, name, 0);
    entry_finish(parent, before, before);
    return result < 0 ? result : back;
}
