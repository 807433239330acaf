#include "jail/mounts.h"

#include "base/io.h"

int mount_make(const char *type, const char *key, const char *value, unsigned attributes)
{
    auto_fd int context = fsopen(type, FSOPEN_CLOEXEC);
    if (context < 0 || (key && fsconfig(context, FSCONFIG_SET_STRING, key, value, 0) < 0) ||
        fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return fsmount(context, FSMOUNT_CLOEXEC, attributes);
}

int mount_move(int mount, int dir, const char *name)
{
    return move_mount(mount, "", dir, name, MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH);
}

int mount_attach(int mount, int root, const char *path)
{
    auto_fd int point = open_in_root(root, path, O_PATH);
    TRY(point);
    if (mount_move(mount, point, "") < 0)
        return fail_errno("mount %s", path);
    return 0;
}

int mount_bind(unsigned flags, int dir, const char *source, int root, const char *path)
{
    auto_fd int tree = open_tree(dir, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
    struct mount_attr attributes = {.attr_set = flags | MOUNT_ATTR_NOSUID,
                                    .propagation = MS_PRIVATE};
    if (tree < 0 ||
        mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &attributes, sizeof attributes) < 0)
        return fail_errno("share %s", path);
    return mount_attach(tree, root, path);
}

int mount_new(const char *type, const char *key, const char *value, unsigned attributes, int root,
              const char *path)
{
    auto_fd int mount = mount_make(type, key, value, attributes);
    if (mount < 0)
        return fail_errno("mount %s on %s", type, path);
    TRY(mount_attach(mount, root, path));
    return take_fd(&mount);
}

int mount_set_read_only(int mount)
{
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_RDONLY};
    return mount_setattr(mount, "", AT_EMPTY_PATH, &attributes, sizeof attributes) < 0
               ? fail_errno("make a mount read-only")
               : 0;
}

int mount_cover(int root, const char *path)
{
    struct stat status;
    auto_fd int point = open_in_root(root, path, O_PATH);
    if (point < 0 || fstat(point, &status) < 0 || S_ISLNK(status.st_mode))
        return 0;
    if (!S_ISDIR(status.st_mode))
        return mount_bind_read_only(AT_FDCWD, "/dev/null", root, path);
    auto_fd int mount =
        mount_new("tmpfs", "mode", "0", MOUNT_INERT | MOUNT_ATTR_RDONLY, root, path);
    return mount < 0 ? mount : 0;
}
