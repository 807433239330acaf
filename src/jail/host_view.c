#include "jail/host_view.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include "base/home.h"
#include "base/secret.h"
#include "base/view.h"
#include "jail/mounts.h"

enum { SEALED = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV };

/* Through an overlay, a socket or a FIFO of the host leads nowhere. It needs a second layer, and
 * cannot be had of a directory with mounts below it. */
static int make_inert(int dir, int root)
{
    auto_fd int empty = open_at(root, "sys", O_PATH);
    auto_fd int context = fsopen("overlay", FSOPEN_CLOEXEC);
    if (fsconfig(context, FSCONFIG_SET_STRING, "lowerdir+", FD_PATH(dir), 0) < 0 ||
        fsconfig(context, FSCONFIG_SET_STRING, "lowerdir+", FD_PATH(empty), 0) < 0 ||
        fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return fsmount(context, FSMOUNT_CLOEXEC, SEALED);
}

static bool has_mounts_below(int dir)
{
    auto_fd int bare = open_tree(dir, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);
    return bare < 0;
}

static bool is_image(int dir)
{
    struct statfs system;
    return fstatfs(dir, &system) == 0 &&
           (system.f_type == SQUASHFS_MAGIC || system.f_type == EROFS_SUPER_MAGIC_V1);
}

static int share_dir(int parent, const char *name, int root, const char *path, bool is_framed);

/* `path` is a directory of a tmpfs, which gets the host's entries but for sockets and FIFOs. */
static int fill_frame(int dir, const string_list *names, int root, const char *path)
{
    auto_fd int frame = open_in_root(root, path, O_DIRECTORY);
    TRY(frame);
    vec_each(name, names) {
        struct stat status;
        char target[PATH_MAX];
        auto_free char *below = format_string("%s/%s", path, *name);
        int result = 0;
        if (fstatat(dir, *name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        if (S_ISLNK(status.st_mode) && read_link(dir, *name, target) == 0)
            result = symlinkat(target, frame, *name) < 0 ? fail_errno("show %s", below) : 0;
        else if (S_ISREG(status.st_mode) && mknodat(frame, *name, 0644, 0) == 0)
            result = mount_bind_read_only(dir, *name, root, below);
        else if (S_ISDIR(status.st_mode) && mkdirat(frame, *name, 0) == 0 &&
                 fchmodat(frame, *name, 0755, 0) == 0)
            result = share_dir(dir, *name, root, below, true);
        if (result < 0 && result != -ENOENT)
            return result;
    }
    return 0;
}

static int share_dir(int parent, const char *name, int root, const char *path, bool is_framed)
{
    auto_fd int dir = open_dir(parent, name);
    auto_fd int handle = open_at(parent, name, O_PATH | O_NOFOLLOW);
    auto_strings string_list names = {0};
    if (dir >= 0 && (list_dir(dir, &names) < 0 || !names.count))
        return 0;
    if (is_image(handle))
        return mount_bind_read_only(parent, name, root, path);
    auto_fd int mount = make_inert(handle, root);
    if (mount >= 0)
        return mount_attach(mount, root, path);
    /* What cannot be a layer for another reason, such as FAT, mostly has no sockets either. */
    if (!has_mounts_below(handle))
        return mount_bind_read_only(parent, name, root, path);
    if (is_framed)
        return fill_frame(dir, &names, root, path);
    TRY(mount = mount_new("tmpfs", "mode", "755", MOUNT_INERT, root, path));
    TRY(fill_frame(dir, &names, root, path));
    return mount_set_read_only(mount);
}

/* An overlay would not show a package that was installed after a command had looked for it. Only
 * root can make a socket in these two, and those that are there are covered. */
bool host_view_stays_live(const char *name)
{
    return strcmp(name, "usr") == 0 || strcmp(name, "etc") == 0;
}

int host_view_share_system(int host_root, int root, const string_list *hidden)
{
    auto_strings string_list names = {0};
    TRY(list_dir(host_root, &names));
    vec_each(name, &names) {
        int result = !view_shares_dir(host_root, *name) || view_hides_top(hidden, *name) ? 0
                     : host_view_stays_live(*name)
                         ? mount_bind_read_only(host_root, *name, root, *name)
                         : share_dir(host_root, *name, root, *name, false);
        /* A directory that is newer than the sandbox has no mount point in it. */
        if (result < 0 && result != -ENOENT)
            return result;
    }
    return 0;
}

static int show(int root, const char *source, const char *path, unsigned flags)
{
    struct stat status;
    if (stat(source, &status) < 0)
        return errno == ENOENT ? 0 : fail_errno("share %s", path);
    auto_fd int parent = make_parents_in_root(root, path);
    TRY(parent);
    if (S_ISDIR(status.st_mode))
        mkdirat(parent, strrchr(path, '/') + 1, 0755);
    else
        mknodat(parent, strrchr(path, '/') + 1, 0644, 0);
    return mount_bind(flags, AT_FDCWD, source, root, path);
}

/* A cover with something to be shown in it is writable until that is mounted. */
static int cover(int root, const char *path, const string_list *shown, fd_list *open_covers)
{
    vec_each(each, shown) {
        if (!path_below(*each, path))
            continue;
        int mount = mount_new("tmpfs", "mode", "755", MOUNT_INERT, root, path);
        vec_push(open_covers, mount);
        return mount < 0 && mount != -ENOENT ? mount : 0;
    }
    return mount_cover(root, path);
}

/* A directory comes before what is in it, so the deeper rule wins. */
static int show_and_cover(int root, const struct jail_spec *spec)
{
    auto_vec string_list paths = {0};
    auto_fds fd_list open_covers = {0};
    vec_each(path, spec->read_only)
        vec_push(&paths, *path);
    vec_each(path, spec->covered)
        if (!spec->shares_system || strchr(*path + 1, '/'))
            vec_push(&paths, *path);
    string_list_sort(&paths);
    vec_each(path, &paths)
        TRY(string_list_has(spec->read_only, *path)
                ? show(root, *path, *path, MOUNT_ATTR_RDONLY)
                : cover(root, *path, spec->read_only, &open_covers));
    vec_each(mount, &open_covers)
        TRY(*mount < 0 ? 0 : mount_set_read_only(*mount));
    return 0;
}

static int stand_in(int root, const char *path, const char *source)
{
    char real[PATH_MAX];
    auto_fd int file = open_following(root, path, O_PATH);
    return file >= 0 && read_link(AT_FDCWD, FD_PATH(file), real) == 0
               ? mount_bind_read_only(AT_FDCWD, source, root, real)
               : 0;
}

int host_view_adjust(int root, const struct jail_spec *spec)
{
    for (size_t i = 0; i + 1 < spec->stand_ins->count; i += 2)
        TRY(stand_in(root, spec->stand_ins->at[i], spec->stand_ins->at[i + 1]));
    TRY(show_and_cover(root, spec));
    if (spec->kept)
        TRY(show(root, spec->kept, KEPT_INSIDE, MOUNT_ATTR_NODEV));
    if (spec->proxy_files)
        TRY(show(root, spec->proxy_files, PROXY_INSIDE, MOUNT_ATTR_RDONLY));
    /* Where the file is missing, resolvers ask 127.0.0.1 by themselves. */
    return stand_in(root, "/etc/resolv.conf", spec->resolver);
}
